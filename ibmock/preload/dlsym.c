// SPDX-License-Identifier: BSD-3-Clause
/*
 * Gives the mock to programs that open libibverbs or libefa and look their functions up.
 *
 * The loader takes the scope of RTLD_DEFAULT and RTLD_NEXT from the return address, so a wrapper
 * that called it would change every look-up in the process. Each export is therefore a stub that
 * asks where to go and then jumps, leaving the caller's return address in place.
 */
#include <dlfcn.h>
#include <string.h>

#include "preload/real.h"

#if defined(__x86_64__) || defined(__aarch64__)

UNSANITIZED static bool starts_with(const char *text, const char *prefix)
{
	while (*prefix && *text == *prefix)
		text++, prefix++;
	return !*prefix;
}

UNSANITIZED static bool is_mocked(const char *name)
{
	return name &&
	       (starts_with(name, "ibv_") || starts_with(name, "_ibv_") || starts_with(name, "efadv_")) &&
	       ibmock_own_find(name);
}

/* A program's own wrapper of the same name stays as it is, and so does a failure. */
static void *replace(void *found, const char *name)
{
	const char *slash, *file;
	Dl_info info;

	if (!found || !dladdr(found, &info) || !info.dli_fname)
		return found;
	slash = strrchr(info.dli_fname, '/');
	file = slash ? slash + 1 : info.dli_fname;
	return starts_with(file, "libibverbs") || starts_with(file, "libefa") ? ibmock_own_find(name) : found;
}

static void *look_up(void *handle, const char *name)
{
	return replace(REAL(dlsym)(handle, name), name);
}

/* An older version than the default has other structures, so the mock cannot stand in for it. */
static void *look_up_version(void *handle, const char *name, const char *version)
{
	void *newest = REAL(dlsym)(handle, name), *found = REAL(dlvsym)(handle, name, version);

	if (newest == ibmock_own_find(name))
		return found ? newest : NULL;
	return found == newest ? replace(found, name) : found;
}

UNSANITIZED static bool is_scope(const void *handle)
{
	return handle == RTLD_DEFAULT || handle == RTLD_NEXT;
}

UNSANITIZED __attribute__((used)) static void *dlsym_target(void *handle, const char *name)
{
	return !is_scope(handle) && is_mocked(name) ? (void *)look_up : (void *)REAL(dlsym);
}

/* The mock's exports have no version, so a search of a scope finds them only without one. */
UNSANITIZED __attribute__((used)) static void *dlvsym_target(void *handle, const char *name)
{
	if (!is_mocked(name))
		return (void *)REAL(dlvsym);
	return is_scope(handle) ? (void *)REAL(dlsym) : (void *)look_up_version;
}

/* clang-format off */
#ifdef __x86_64__
#define JUMP_VIA(target)                     \
	"endbr64\n"                          \
	"sub $24, %rsp\n"                    \
	".cfi_adjust_cfa_offset 24\n"        \
	"mov %rdi, (%rsp)\n"                 \
	"mov %rsi, 8(%rsp)\n"                \
	"mov %rdx, 16(%rsp)\n"               \
	"call " target "\n"                  \
	"mov (%rsp), %rdi\n"                 \
	"mov 8(%rsp), %rsi\n"                \
	"mov 16(%rsp), %rdx\n"               \
	"add $24, %rsp\n"                    \
	".cfi_adjust_cfa_offset -24\n"       \
	"jmp *%rax\n"
#else
/* "hint 34" is "bti c", and a guarded function accepts a jump through x16. */
#define JUMP_VIA(target)                     \
	"hint 34\n"                          \
	"stp x29, x30, [sp, -48]!\n"         \
	".cfi_def_cfa_offset 48\n"           \
	".cfi_offset 29, -48\n"              \
	".cfi_offset 30, -40\n"              \
	"mov x29, sp\n"                      \
	"stp x0, x1, [sp, 16]\n"             \
	"str x2, [sp, 32]\n"                 \
	"bl " target "\n"                    \
	"mov x16, x0\n"                      \
	"ldp x0, x1, [sp, 16]\n"             \
	"ldr x2, [sp, 32]\n"                 \
	"ldp x29, x30, [sp], 48\n"           \
	".cfi_restore 29\n"                  \
	".cfi_restore 30\n"                  \
	".cfi_def_cfa_offset 0\n"            \
	"br x16\n"
#endif

#define STUB(name)                           \
	".pushsection .text\n"               \
	".p2align 4\n"                       \
	".globl " name "\n"                  \
	".type " name ", %function\n"        \
	name ":\n"                           \
	".cfi_startproc\n"                   \
	JUMP_VIA(name "_target")             \
	".cfi_endproc\n"                     \
	".size " name ", . - " name "\n"     \
	".popsection\n"

__asm__(STUB("dlsym") STUB("dlvsym"));
/* clang-format on */

#endif
