#include <pthread.h>

#include "_cgo_export.h"

static volatile int sink;

__attribute__((noinline)) void inner(void) {
	// An array of variable length makes the frame depend on rbp, which must be recovered from below Go's frames.
	volatile char room[sink + 1];
	look();
	room[0] = 0;
}

__attribute__((noinline)) void outer(void) {
	inner();
	sink = 0;
}

static void *thread_main(void *unused) {
	outer();
	return unused;
}

void in_thread(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, thread_main, NULL);
	pthread_join(thread, NULL);
}
