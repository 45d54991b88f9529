// Tour is a short run through the Go runtime's changes of stack, for a test that walks at every instruction.
package main

/*
void goCallback(void);
static inline void cCalls(void) { goCallback(); __asm__ volatile(""); }
*/
import "C"

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func init() { runtime.LockOSThread() }

//go:noinline
func grow(depth int) byte {
	if depth == 0 {
		return 0
	}
	var room [64 << 10]byte
	room[depth] = 1
	return room[depth/2]
}

// goCallback moves the goroutine's stack from under the C code that called it.
//
//export goCallback
func goCallback() { grow(0) }

//go:noinline
func load(p *int) int { return *p }

//go:noinline
func fault() {
	defer func() { _ = recover() }()
	load(nil)
}

func main() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1)
	runtime.Breakpoint()
	time.Now()
	runtime.Callers(0, make([]uintptr, 1))
	C.cCalls()
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGUSR1)
	fault()
	runtime.Gosched()
	runtime.Breakpoint()
}
