/* Work that is measured in CPU time. With an argument, a program says that it is at work and stays there. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))

static volatile long sink;
static int stay;

static KEEP __attribute__((unused)) void spin(void)
{
	if (stay) {
		puts("ready");
		fflush(stdout);
		pause();
	}
	for (int i = 0; i < 300000; i++)
		sink += i;
}

static inline int time_left(void) { return clock() < CLOCKS_PER_SEC * 3 / 10; }
