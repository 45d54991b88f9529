// Two named threads burn 200 ms of CPU time each, in functions of their own.
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void *burn(const char *name) {
	pthread_setname_np(pthread_self(), name);
	for (struct timespec used = {0}; used.tv_sec == 0 && used.tv_nsec < 200000000; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used))
		for (int i = 0; i < 1000000; i++)
			sink += i;
	return 0;
}

static void *grind(void *name) { return burn(name); }
static void *sift(void *name) { return burn(name); }

int main(void) {
	pthread_t one, other;
	pthread_create(&one, 0, grind, "miller");
	pthread_create(&other, 0, sift, "baker");
	return pthread_join(one, 0) || pthread_join(other, 0);
}
