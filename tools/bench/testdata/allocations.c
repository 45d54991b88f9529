/* Allocates between pieces of other work, and prints the nanoseconds that each round took. It waits for a line first. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *volatile held[1024];
static volatile unsigned long sum;

__attribute__((noinline)) static void serve(int depth, long round, long work)
{
	if (depth) {
		serve(depth - 1, round, work);
	} else {
		free(held[round % 1024]);
		held[round % 1024] = malloc(16 + round * 37 % 1000);
	}
	unsigned long x = round;
	for (long i = 0; !depth && i < work; i++)
		x = x * x + 1;
	sum = x;
}

int main(int argc, char **argv)
{
	long rounds = atol(argv[1]), work = atol(argv[2]);
	struct timespec start, end;
	getchar();
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long round = 0; round < rounds; round++)
		serve(10, round, work);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("round: %f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / rounds);
}
