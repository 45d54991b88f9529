/* Frames of every shape that a compiler makes. */
#include <alloca.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"

#define USE(memory) __asm__ volatile("" : : "r"(memory) : "memory")

volatile int unknown_size = 100;

FRAME _Noreturn void spin_and_exit(void)
{
	spin();
	_exit(0);
}

/* Its return address is the first byte of its neighbour. */
FRAME void ends_in_call(void)
{
	char bytes[200];
	USE(bytes);
	spin_and_exit();
}

FRAME void varying(void)
{
	USE(alloca(unknown_size));
	leaf();
}

FRAME void aligned(void)
{
	_Alignas(256) char block[64];
	USE(block);
	varying();
}

FRAME void realigned(void)
{
	_Alignas(64) char block[64];
	char text[unknown_size];
	USE(block);
	USE(text);
	aligned();
}

/* Its own CFA is in rbp, which each frame above has to give back. */
FRAME void shapes(void)
{
	USE(alloca(unknown_size));
	realigned();
}

#define FRAME_OF(name, size, callee) \
	FRAME void name(void) \
	{ \
		char bytes[size]; \
		USE(bytes); \
		callee(); \
	}

FRAME_OF(of_40_kb, 40000, leaf)
FRAME_OF(of_70_kb, 70000, of_40_kb)
FRAME_OF(of_1_mb, 1 << 20, of_70_kb)
FRAME_OF(of_4_mb, 4 << 20, of_1_mb)

FRAME int compare(const void *a, const void *b)
{
	/* Often enough that a good part of the samples fall here, whatever the library's sort costs. */
	for (int i = 0; i < 8; i++)
		leaf();
	return *(const int *)a - *(const int *)b;
}

FRAME void sorts(void)
{
	int numbers[40];
	for (int i = 0; i < 40; i++)
		numbers[i] = i * 7919 % 41;
	qsort(numbers, 40, sizeof(int), compare);
}

FRAME void reads_clock(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void forks(void)
{
	USE(alloca(unknown_size));
	while (has_time()) {
		if (vfork() == 0)
			_exit(0);
		wait(NULL);
	}
}

static jmp_buf landing;

FRAME void throws(void)
{
	leaf();
	longjmp(landing, 1);
}

FRAME void jumps(void)
{
	if (!setjmp(landing))
		throws();
}

MAIN(ONCE(ends_in_call), REPEATED(shapes), REPEATED(of_1_mb), REPEATED(of_4_mb), REPEATED(sorts), REPEATED(reads_clock),
     ONCE(forks), REPEATED(jumps))
