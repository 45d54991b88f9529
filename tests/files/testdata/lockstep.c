/* lockstep NANOSECONDS: each such period of the clock is half tick and half tock, for a second of CPU time. */
#include <stdlib.h>

#include "work.h"

static long period;

static inline __attribute__((always_inline)) int in_first_half(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (now.tv_sec * 1000000000L + now.tv_nsec) % period < period / 2;
}

KEEP void tick(void)
{
	while (in_first_half())
		sink++;
}

KEEP void tock(void)
{
	while (!in_first_half())
		sink++;
}

int main(int count, char **words)
{
	for (period = atol(words[1]); clock() < CLOCKS_PER_SEC;)
		for (int i = 0; i < 10; i++)
			tick(), tock();
	return 0;
}
