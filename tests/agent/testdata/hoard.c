/* For each line of its input it keeps one megabyte, and takes and frees two. */
#include <stdio.h>
#include <stdlib.h>

static void *volatile block;

__attribute__((noinline)) void keep(void) { block = malloc(1 << 20); }
__attribute__((noinline)) void drop(void)
{
	block = malloc(2 << 20);
	free(block);
}

int main(void)
{
	while (puts("ready"), fflush(stdout), getchar() != EOF)
		keep(), drop();
}
