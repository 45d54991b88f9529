/* Moves code onto anonymous memory at the same address, as programs do to get huge pages. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/mman.h>

#include "cases.h"

#define PAGE 4096

void calls_back(void (*)(void));

static void remap(void *start, size_t size)
{
	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	start = (void *)((size_t)start & -PAGE);
	memcpy(copy, start, size);
	if (mprotect(copy, size, PROT_READ | PROT_EXEC) || mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
		exit(1);
}

FRAME __attribute__((aligned(PAGE))) void moved(void)
{
	char bytes[500];
	spin();
	__asm__ volatile("" : : "r"(bytes) : "memory");
}

FRAME __attribute__((aligned(PAGE))) void one_page(void)
{
	remap(moved, PAGE);
	moved();
}

FRAME void all_text(void)
{
	extern char _start[], etext[];
	remap(_start, (etext - _start + (size_t)_start % PAGE + PAGE - 1) & -PAGE);
	moved();
}

FRAME void library_text(void)
{
	remap(calls_back, PAGE);
	calls_back(moved);
}

MAIN(ONCE(one_page), ONCE(all_text), ONCE(library_text))
