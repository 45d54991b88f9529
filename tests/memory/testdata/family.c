/* Each function takes a known number of bytes in its own way, keeps one block in four, and frees the rest. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define BLOCKS 8192
#define SIZE 512
#define PAGES (1 << 20)

static void *volatile kept;
static char text[SIZE];

#define WAY(name, take) \
	__attribute__((noinline)) void *name(void *unused) \
	{ \
		for (int i = 0; i < BLOCKS; i++) { \
			void *block; \
			take; \
			kept = block; \
			if (i % 4) \
				free(block); \
		} \
		return 0; \
	}

WAY(by_malloc, block = malloc(SIZE))
WAY(by_calloc, block = calloc(SIZE / 8, 8))
WAY(by_aligned_alloc, block = aligned_alloc(64, SIZE))
WAY(by_memalign, block = memalign(64, SIZE))
WAY(by_posix_memalign, if (posix_memalign(&block, 64, SIZE)) abort())
WAY(by_strdup, block = strdup(text))
WAY(in_thread, block = malloc(SIZE))

__attribute__((noinline)) void *before_realloc(void) { return kept = malloc(SIZE / 2); }
WAY(by_realloc, block = realloc(before_realloc(), SIZE))

__attribute__((noinline)) void by_mmap(void)
{
	for (int i = 0; i < 4; i++) {
		void *block = mmap(0, PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (i)
			munmap(block, PAGES);
	}
}

/* The allocator maps these itself, which must not count again. */
__attribute__((noinline)) void by_large_malloc(void)
{
	for (int i = 0; i < 4; i++) {
		kept = malloc(PAGES);
		if (i)
			free(kept);
	}
}

__attribute__((noinline)) void reserves(void) { kept = mmap(0, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

int main(int argc, char **argv)
{
	if (argc > 1) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	memset(text, 'x', SIZE - 1);
	by_malloc(0), by_calloc(0), by_aligned_alloc(0), by_memalign(0), by_posix_memalign(0), by_strdup(0), by_realloc(0);
	by_mmap(), by_large_malloc(), reserves();
	pthread_t thread;
	pthread_create(&thread, 0, in_thread, 0);
	return pthread_join(thread, 0);
}
