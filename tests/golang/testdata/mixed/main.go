// Mixed calls C from Go and Go from C, on its own thread and on one that C made.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
#pragma GCC optimize("no-optimize-sibling-calls")
#include <pthread.h>
#include <time.h>

void goCallback(void);

static inline long used(void) { return clock() / (CLOCKS_PER_SEC / 1000); }

__attribute__((noinline, weak)) void c_leaf(void)
{
	for (long end = used() + 250; used() < end;)
		for (volatile int i = 0; i < 1000000; i++)
			;
}

__attribute__((noinline, weak)) void c_middle(void) { c_leaf(); }
__attribute__((noinline, weak)) void c_outer(void) { c_middle(); }
__attribute__((noinline, weak)) void c_calls_back(void) { goCallback(); }
__attribute__((noinline, weak)) void *c_thread(void *unused) { c_calls_back(); return unused; }

static inline void c_starts_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, 0, c_thread, 0);
	pthread_join(thread, 0);
}
*/
import "C"

import "runtime"

var sink int

//go:noinline
func grow(depth int) int {
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + 1
}

//go:noinline
func burn() {
	for end := C.used() + 250; C.used() < end; {
		for i := 0; i < 2000000; i++ {
			sink += i
		}
	}
}

// goCallback first moves its goroutine's stack, and has the old one reused, so the rbp that C saved is stale.
//
//export goCallback
func goCallback() {
	grow(2000)
	done := make(chan int)
	for i := 0; i < 100; i++ {
		go func() { done <- grow(i) }()
		<-done
	}
	burn()
	C.c_middle()
}

func main() {
	runtime.LockOSThread()
	C.c_outer()
	C.c_calls_back()
	C.c_starts_thread()
}
