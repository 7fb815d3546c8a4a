/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds functions in the loaded objects' own symbol tables, where dlsym() is not safe to call. */
#include <link.h>
#include <stdlib.h>

#include "preload/real.h"

#define VERSION_HIDDEN 0x8000

struct symbols {
	const ElfW(Sym) * table;
	const ElfW(Half) * versions;
	const char *names;
	const uint32_t *hash;
};

/* The loader relocates these entries in place, unless the section is read-only. */
UNSANITIZED static const void *dynamic_entry(const struct link_map *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		ElfW(Addr) at = entry->d_un.d_ptr;

		if (entry->d_tag == tag)
			return (const void *)(at < object->l_addr ? at + object->l_addr : at);
	}
	return NULL;
}

UNSANITIZED static bool defines(const struct symbols *symbols, uint32_t index, const char *name)
{
	const ElfW(Sym) *symbol = &symbols->table[index];
	const char *its = symbols->names + symbol->st_name;

	while (*its && *its == *name)
		its++, name++;
	return *its == *name && symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

/* The default version, or else an old one: since glibc 2.33 __xstat() has no other. 0 if neither. */
UNSANITIZED static uint32_t look_up(const struct symbols *symbols, const char *name)
{
	uint32_t bucket_count = symbols->hash[0], first = symbols->hash[1], bloom_words = symbols->hash[2];
	const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(symbols->hash + 4) + bloom_words);
	const uint32_t *chain = buckets + bucket_count;
	uint32_t hash = 5381, old = 0;

	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
		if (defines(symbols, index, name)) {
			if (!symbols->versions || !(symbols->versions[index] & VERSION_HIDDEN))
				return index;
			old = index;
		}
		if (chain[index - first] & 1)
			break;
	}
	return old;
}

UNSANITIZED static void *find_in(const struct link_map *object, const char *name)
{
	struct symbols symbols = {
		.table = dynamic_entry(object, DT_SYMTAB),
		.versions = dynamic_entry(object, DT_VERSYM),
		.names = dynamic_entry(object, DT_STRTAB),
		.hash = dynamic_entry(object, DT_GNU_HASH),
	};
	uint32_t index = symbols.hash && symbols.table && symbols.names ? look_up(&symbols, name) : 0;

	return index ? (void *)(object->l_addr + symbols.table[index].st_value) : NULL;
}

/* What the program started with comes first in the list and is never unloaded, so no lock is needed. */
UNSANITIZED static const struct link_map *this_object(void)
{
	const struct link_map *object = _r_debug.r_map;

	while (object && object->l_ld != _DYNAMIC)
		object = object->l_next;
	return object;
}

UNSANITIZED void *ibmock_own_find(const char *name)
{
	const struct link_map *self = this_object();

	return self ? find_in(self, name) : NULL;
}

UNSANITIZED void *ibmock_real_find(const char *name)
{
	const struct link_map *self = this_object(), *object;
	void *found = NULL;

	for (object = self ? self->l_next : NULL; object && !found; object = object->l_next)
		found = find_in(object, name);
	/* Linked or opened instead of preloaded, this library may come after libc. */
	for (object = _r_debug.r_map; object != self && !found; object = object->l_next)
		found = find_in(object, name);
	return found;
}

UNSANITIZED void *ibmock_real_bind(void *_Atomic *slot, const char *name)
{
	void *found = ibmock_real_find(name);

	if (!found)
		abort();
	store_relaxed(slot, found);
	return found;
}
