// Library is Go that a program of C loads.
package main

import "C"

import "runtime"

//go:noinline
func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

//export Work
func Work() {
	var pcs [8]uintptr
	for i := 0; i < 500; i++ {
		runtime.Callers(0, pcs[:])
	}
	done := make(chan int)
	go func() { done <- recurse(2000) }()
	<-done
}

func main() {}
