// Memory allocates known amounts, and imports no pprof. Given an argument, it then holds what it has leaked until
// its input ends.
package main

import (
	"io"
	"os"
	"runtime"
)

const (
	rounds = 1000
	kB     = 1000
)

type node struct {
	next *node
	_    [120]byte
}

var (
	sink   []byte
	leaked *node
)

// Each of these allocates some kilobytes in a round, in sizes that Go does not round up.

//go:noinline
func small() {
	for i := 0; i < 600*kB/64; i++ {
		sink = make([]byte, 64)
	}
}

//go:noinline
func medium() {
	for i := 0; i < 320*kB/1280; i++ {
		sink = make([]byte, 1280)
	}
}

//go:noinline
func large() { sink = make([]byte, 48*8192) }

func link() { leaked = &node{next: leaked} }

//go:noinline
func leak() {
	for i := 0; i < 320*kB/128; i++ {
		link()
	}
}

func main() {
	for i := 0; i < rounds; i++ {
		small()
		medium()
		large()
		if len(os.Args) > 1 {
			leak()
		}
	}
	if len(os.Args) > 1 {
		runtime.GC()
		_, _ = os.Stdout.WriteString("ready\n")
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
}
