/* SPDX-License-Identifier: BSD-3-Clause */
/* Small tools that every layer uses. */
#ifndef IBMOCK_BASE_UTIL_H
#define IBMOCK_BASE_UTIL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define IBMOCK_EXPORT __attribute__((visibility("default")))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#define COLD __attribute__((cold, noinline))
#define HOT static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
/* For a variable that the data path reads, so that the compiler reaches it directly. */
#define NEARBY __attribute__((visibility("hidden")))
#define UNUSED __attribute__((unused))
#define OWN_LINE _Alignas(64)
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define BIT(n) (1U << (n))
#define container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

#define load_relaxed(p) atomic_load_explicit(p, memory_order_relaxed)
#define load_acquire(p) atomic_load_explicit(p, memory_order_acquire)
#define store_relaxed(p, v) atomic_store_explicit(p, v, memory_order_relaxed)
#define store_release(p, v) atomic_store_explicit(p, v, memory_order_release)
/* For a word that others read and only one thread at a time writes. */
#define add_relaxed(p, v) store_relaxed(p, load_relaxed(p) + (v))

/* ThreadSanitizer has no fences; its runtime's own calls order memory as strongly. */
#ifdef __SANITIZE_THREAD__
#define fence(order) atomic_fetch_add(&(_Atomic int){ 0 }, 0)
#define RACY static inline __attribute__((no_sanitize("thread")))
#else
#define fence(order) atomic_thread_fence(order)
#define RACY HOT /* for a function that reads a hint from memory that may have been reused */
#endif

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL
#define NEVER UINT64_MAX

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* unit is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

static inline uint32_t round_up_pow2(uint32_t value)
{
	return value <= 1 ? 1 : 1U << (32 - __builtin_clz(value - 1));
}

/* For larger blocks gcc would use `rep stos` and `rep movs`, which take longer to start than a message does.
 */
HOT void zero_quickly(void *block, size_t size)
{
#pragma GCC unroll 4
	for (size_t at = 0; at < size; at += 64)
		__builtin_memset((char *)block + at, 0, min_u64(64, size - at));
}

HOT void copy_quickly(void *to, const void *from, size_t size)
{
#pragma GCC unroll 8
	for (size_t at = 0; at < size; at += 64)
		__builtin_memcpy((char *)to + at, (const char *)from + at, min_u64(64, size - at));
}

/* Starts to fetch a cache line that another core has, for writing. */
HOT void fetch_to_write(const void *line)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

HOT void fetch_line(const void *line, bool to_write)
{
	if (to_write)
		fetch_to_write(line);
	else
		__builtin_prefetch(line);
}

/* Makes an atomic integer of any width at least value. */
#define raise_to(mark, value)                                                                 \
	do {                                                                                  \
		typeof(*(mark) + 0) least_ = (value), seen_ = atomic_load(mark);              \
		while (seen_ < least_ && !atomic_compare_exchange_weak(mark, &seen_, least_)) \
			;                                                                     \
	} while (0)

static inline uint64_t now_ns(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * NS_PER_S + ts.tv_nsec;
}

static inline struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S };
}

#endif
