#include <time.h>

#define KEEP __attribute__((noipa))
/* Follows a call, so that it is no tail call. */
#define AFTER_CALL __asm__ volatile("")

static double thread_milliseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Uses this much CPU time, however loaded the machine is. */
KEEP static void burn(double milliseconds)
{
	for (double end = thread_milliseconds() + milliseconds; thread_milliseconds() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}
