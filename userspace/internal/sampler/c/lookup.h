/* Finds the functions that the sampler stands in front of. dlsym may allocate, and older programs do not have it. */
#pragma once

#include <elf.h>
#include <stddef.h>
#include <stdint.h>

struct object {
	uintptr_t base;
	const char *name;
	const Elf64_Phdr *segments;
	uint16_t segment_count;
};

/* What is taken from libc is weak, unversioned, and the same in glibc and musl. */
__attribute__((weak)) int dl_iterate_phdr(int (*)(struct object *, size_t, void *), void *);
__attribute__((weak)) int mprotect(void *, size_t, int);

extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

struct exports {
	Elf64_Sym *symbols;
	const char *names;
	const uint16_t *versions;
	const uint32_t *gnu_hash, *plain_hash;
	uintptr_t start, end;
};

static void read_exports(const struct object *object, struct exports *e)
{
	e->symbols = 0, e->names = 0, e->versions = 0, e->gnu_hash = e->plain_hash = 0;
	e->start = e->end = object->base;
	for (const Elf64_Phdr *p = object->segments; p < object->segments + object->segment_count; p++) {
		if (p->p_type == PT_LOAD)
			e->end = object->base + p->p_vaddr + p->p_memsz;
		if (p->p_type != PT_DYNAMIC)
			continue;
		for (const Elf64_Dyn *d = (void *)(object->base + p->p_vaddr); d->d_tag != DT_NULL; d++) {
			/* glibc relocates these in place, and musl does not. */
			void *table = (void *)(d->d_un.d_ptr + (d->d_un.d_ptr < object->base ? object->base : 0));
			switch (d->d_tag) {
			case DT_SYMTAB: e->symbols = table; break;
			case DT_STRTAB: e->names = table; break;
			case DT_VERSYM: e->versions = table; break;
			case DT_GNU_HASH: e->gnu_hash = table; break;
			case DT_HASH: e->plain_hash = table; break;
			}
		}
	}
}

static int defines(const struct exports *e, uint32_t index, const char *name)
{
	const Elf64_Sym *symbol = &e->symbols[index];
	if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value || (e->versions && e->versions[index] & 0x8000))
		return 0;
	for (const char *own = e->names + symbol->st_name; *own == *name; own++, name++)
		if (!*name)
			return 1;
	return 0;
}

static Elf64_Sym *find_export(const struct exports *e, const char *name)
{
	if (!e->symbols || !e->names)
		return 0;
	if (!e->gnu_hash) {
		for (uint32_t i = 1; e->plain_hash && i < e->plain_hash[1]; i++)
			if (defines(e, i, name))
				return &e->symbols[i];
		return 0;
	}
	uint32_t hash = 5381, bucket_count = e->gnu_hash[0], first = e->gnu_hash[1];
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	const uint32_t *buckets = e->gnu_hash + 4 + 2 * e->gnu_hash[2], *chains = buckets + bucket_count;
	for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i; i = chains[i - first] & 1 ? 0 : i + 1)
		if (defines(e, i, name))
			return &e->symbols[i];
	return 0;
}

static void *address_of(const struct object *object, const Elf64_Sym *symbol)
{
	void *address = (void *)(object->base + symbol->st_value);
	return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

/*
 * Takes a function out of the sampler's own exports. A library that is loaded later then binds as it would without the
 * sampler: a C program's plug-ins each keep their own operator new.
 */
static void withdraw(const struct exports *own, const char *name)
{
	enum { PAGE = 4096, READ = 1, WRITE = 2 };
	Elf64_Sym *symbol = find_export(own, name);
	if (!symbol || !mprotect)
		return;
	void *page = (void *)((uintptr_t)&symbol->st_value & -PAGE);
	if (mprotect(page, PAGE, READ | WRITE) == 0) {
		symbol->st_value = 0;
		mprotect(page, PAGE, READ);
	}
}
