/* Finds the functions that the sampler stands in front of. dlsym may allocate, and older programs do not have it. */
#pragma once

#include <elf.h>
#include <stddef.h>
#include <stdint.h>

/* The start of a struct link_map. */
struct object {
	uintptr_t base;
	const char *name;
	const Elf64_Dyn *dynamic;
	const struct object *next;
};

/*
 * The loader's list of objects, as glibc and musl each give it to debuggers. The sampler calls nothing in libc: a
 * sanitizer replaces those functions, and allocates before its own are ready.
 */
struct debug {
	int version;
	const struct object *first;
};
extern __attribute__((weak)) const struct debug _r_debug, *const _dl_debug_addr;

static const struct object *first_object(void) { return &_r_debug ? _r_debug.first : &_dl_debug_addr ? _dl_debug_addr->first : 0; }

extern const Elf64_Dyn _DYNAMIC[] __attribute__((visibility("hidden")));

struct exports {
	Elf64_Sym *symbols;
	const char *names;
	const uint16_t *versions;
	const uint32_t *gnu_hash, *plain_hash;
};

static void read_exports(const struct object *object, struct exports *e)
{
	e->symbols = 0, e->names = 0, e->versions = 0, e->gnu_hash = e->plain_hash = 0;
	for (const Elf64_Dyn *d = object->dynamic; d && d->d_tag != DT_NULL; d++) {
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

static long protect(void *start, size_t size, long protection)
{
	long result = 10; /* mprotect */
	__asm__ volatile("syscall" : "+a"(result) : "D"(start), "S"(size), "d"(protection) : "rcx", "r11", "memory");
	return result;
}

/*
 * Takes a function out of the sampler's own exports. A library that is loaded later then binds as it would without the
 * sampler: a C program's plug-ins each keep their own operator new.
 */
static void withdraw(const struct exports *own, const char *name)
{
	enum { PAGE = 4096, READ = 1, WRITE = 2 };
	Elf64_Sym *symbol = find_export(own, name);
	if (!symbol)
		return;
	void *page = (void *)((uintptr_t)&symbol->st_value & -PAGE);
	if (protect(page, PAGE, READ | WRITE) == 0) {
		symbol->st_value = 0;
		protect(page, PAGE, READ);
	}
}
