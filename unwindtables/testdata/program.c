/* A small program with a leaf, a plain frame and a frame of varying size. */
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) int leaf(const void *a, const void *b)
{
	return *(const char *)a - *(const char *)b;
}

__attribute__((noinline)) int plain(char *text)
{
	qsort(text, strlen(text), 1, leaf);
	return puts(text) + 1;
}

__attribute__((noinline)) int varying(const char *text)
{
	return plain(strcpy(alloca(strlen(text) + 1), text)) + 1;
}

int main(int argc, char **argv)
{
	return varying(argv[argc - 1]) < 0;
}
