// Depot passes Go's kinds of value down a chain of calls, and waits at its end.
package main

import (
	"os"
	"runtime"
	"syscall"
)

type crate struct {
	small int8
	large int64
}

var sink int

func init() { runtime.LockOSThread() }

//go:noinline
func rest() {
	_, _ = os.Stdout.WriteString("ready\n")
	for sink >= 0 {
		_ = syscall.Pause()
	}
}

//go:noinline
func stow(c crate, pointer *crate, sizes []int, then func()) (int, error) {
	rest()
	then()
	return int(c.small) + int(c.large+pointer.large) + sizes[0] + cap(sizes), nil
}

//go:noinline
func load(id int, who string, rate float64, urgent bool) int {
	n, _ := stow(crate{-1, 1 << 40}, &crate{}, []int{4, 5, 6}, rest)
	if urgent {
		return n + id + int(who[0]) + int(rate)
	}
	return 0
}

// The registers run out before the last two arguments.
//
//go:noinline
func ship(a, b, c []int, port string, partly []int) int {
	return load(7, "bo", 0.5, true) + len(a) + len(b) + len(c) + int(port[0]) + len(partly)
}

func main() { sink = ship(nil, nil, nil, "dock", []int{8, 9}) }
