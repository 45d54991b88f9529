/* Prints the nanoseconds that one call or one context switch takes, 20 frames down: events calls|switches COUNT. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

volatile long sink;
static int from, to;

/* Starts with a push, as most functions do. The kernel emulates that, where other instructions take a second trap. */
__attribute__((noipa)) void probed(void) { asm volatile("" ::: "rbx"); }

static void volley(void)
{
	char ball = 0;
	sink += read(from, &ball, 1);
	sink += write(to, &ball, 1);
}

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

__attribute__((noipa)) double repeat(void (*step)(void), long count, int depth)
{
	if (depth)
		return repeat(step, count, depth - 1) + 0 * sink;
	double start = now();
	for (long i = 0; i < count; i++)
		step();
	return (now() - start) / count;
}

int main(int argc, char **argv)
{
	enum { DEPTH = 14 };
	long count = atol(argv[2]);
	getchar();
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	if (argv[1][0] == 'c')
		return printf("%f\n", repeat(probed, count, DEPTH)) < 0;
	int there[2], back[2];
	if (pipe(there) || pipe(back) || write(back[1], "", 1) != 1)
		return 1;
	int child = fork() == 0;
	from = child ? there[0] : back[0];
	to = child ? back[1] : there[1];
	double each = repeat(volley, count / 2, DEPTH) / 2;
	return child ? 0 : printf("%f\n", each) < 0;
}
