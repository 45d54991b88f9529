/* Runs through much of a C library in few instructions, and through frames of every shape. */
#include <alloca.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FRAME __attribute__((noinline))

static volatile int sink;

FRAME static int compare(const void *a, const void *b)
{
	return *(const char *)a - *(const char *)b;
}

FRAME static int varying(int size)
{
	char *text = alloca(size);

	snprintf(text, size, "%d %s %.3f %#x %-8ld", size, "text", pow(size, 0.3), size, -5L);
	qsort(text, strlen(text), 1, compare);
	return text[0];
}

FRAME static int realigned(int size)
{
	_Alignas(64) char block[64];
	char text[size];

	memset(block, varying(size), sizeof(block));
	memcpy(text, block, size % 64);
	return compare(text, block);
}

FRAME static int large(int choice)
{
	char text[70000];

	switch (choice) {
	case 0: strcpy(text, "1.5e3"); sink += strtod(text, NULL); break;
	case 1: sink += strftime(text, 64, "%Y-%m-%d %a", gmtime(&(time_t){86400})); break;
	case 2: sink += sscanf("12 word", "%d %9s", &choice, text); break;
	case 3: sink += fnmatch("*[a-c]?.c", "xxb1.c", 0); break;
	case 4: sink += realigned(12); break;
	case 5: free(realloc(calloc(sink & 63, 3), 5000)); break;
	default: abort();
	}
	return sink + 1;
}

FRAME static int tail(int choice)
{
	return large(choice % 6);
}

FRAME static void farewell(void)
{
	sink += varying(8);
}

FRAME _Noreturn static void leave(void)
{
	atexit(farewell);
	exit(0);
}

int main(void)
{
	for (volatile int choice = 0;; choice++) {
		if (choice == 6)
			leave();
		tail(choice);
	}
}
