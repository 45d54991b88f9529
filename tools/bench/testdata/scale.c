/* Workloads whose size is their second argument. Each waits for its standard input to close. */
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;
static pthread_barrier_t all_started;

static long microseconds(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noinline)) static void burn(long length)
{
	for (long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + length; microseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 20000; i++)
			sink++;
}

/* The bits of path choose among four calls at each level, so nearly every sample has a stack of its own. */
#define TURN(name) \
	__attribute__((noipa)) static void name(unsigned long path, int levels) { wander(path >> 2, levels - 1); sink++; }
static void wander(unsigned long path, int levels);
TURN(north) TURN(east) TURN(south) TURN(west)

static inline __attribute__((always_inline)) void wander(unsigned long path, int levels)
{
	static void (*const turns[])(unsigned long, int) = {north, east, south, west};
	if (levels)
		turns[path & 3](path, levels);
	else
		for (volatile int i = 0; i < 5000;)
			i++;
}

static void *wanderer(void *length)
{
	unsigned long path = gettid();
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < (long)length)
		for (int i = 0; i < 100; i++)
			wander((path = path * 6364136223846793005 + 1442695040888963407) >> 20, 16);
	return 0;
}

static void *thread(void *unused)
{
	burn(1000);
	pthread_barrier_wait(&all_started);
	return unused;
}

static void run_threads(long count, void *(*body)(void *), long argument)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	pthread_barrier_init(&all_started, 0, count);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], &small, body, (void *)argument))
			exit(1);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], 0);
}

static void run_processes(long count)
{
	int all_forked[2];
	if (pipe(all_forked))
		exit(1);
	for (char byte; count--;) {
		if (fork())
			continue;
		close(all_forked[1]);
		burn(2000);
		_exit(read(all_forked[0], &byte, 1));
	}
	close(all_forked[1]);
}

static void spawn(char *program, char *length)
{
	pid_t child;
	if (posix_spawn(&child, program, 0, 0, (char *[]){program, "burn", length, 0}, environ))
		exit(1);
}

int main(int argc, char **argv)
{
	char *mode = argv[1], text[4096];
	long size = atol(argv[2]);
	getchar();
	if (!strcmp(mode, "burn"))
		burn(size);
	for (long i = 0; !strcmp(mode, "blocks") && i < size; i++) {
		sink = (unsigned long)malloc(16);
		for (volatile int spin = 0; spin < 20000;) /* so that each block is within the budget for stacks */
			spin++;
	}
	if (!strcmp(mode, "processes"))
		run_processes(size);
	if (!strcmp(mode, "threads"))
		run_threads(size, thread, 0);
	if (!strcmp(mode, "stacks")) /* 10 kHz is a sample in 100 microseconds */
		run_threads(2, wanderer, size * 100 / 2);
	for (long i = 0; !strcmp(mode, "binaries") && i < size; i++) {
		snprintf(text, sizeof(text), "%s-%ld", argv[0], i);
		spawn(text, "10000");
		wait(0);
	}
	for (long i = 0, start = microseconds(CLOCK_MONOTONIC); !strcmp(mode, "execs") && i < 5 * size; i++) {
		while (microseconds(CLOCK_MONOTONIC) < start + i * 1000000 / size)
			usleep(500);
		spawn(argv[0], "1000");
	}
	while (wait(0) > 0)
		;
}
