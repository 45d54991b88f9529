// Pure spends a fixed amount of CPU time in each part of Go's runtime that its arguments name.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

var sink int

func used() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func outer() { inlined() }

func inlined() { burn() }

//go:noinline
func burn() {
	for i := 0; i < 1000; i++ {
		sink += i
	}
}

//go:noinline
func clock() { sink += time.Now().Nanosecond() }

//go:noinline
func callers() {
	var pcs [8]uintptr
	sink += runtime.Callers(0, pcs[:])
}

//go:noinline
func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

func diver(done chan int) { done <- recurse(1000) }

func grow() {
	done := make(chan int)
	go diver(done)
	<-done
}

//go:noinline
func raise() { _ = syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG) }

//go:noinline
func load(p *int) int { return *p }

//go:noinline
func fault() {
	defer func() { _ = recover() }()
	sink += load(nil)
}

func main() {
	work := map[string]func(){
		"plain": outer, "clock": clock, "callers": callers, "grow": grow, "yield": runtime.Gosched, "signal": raise, "fault": fault,
	}
	for _, name := range os.Args[1:] {
		for end := used() + 250*time.Millisecond; used() < end; {
			for i := 0; i < 500; i++ {
				work[name]()
			}
		}
	}
}
