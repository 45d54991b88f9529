package main

// volatile int sink;
// __attribute__((noinline)) void in_c(int n) { sink = n; }
import "C"

var sink int

func scale(n int) {
	sink = n * 37 // at: main.run;main.scale
}

//go:noinline
func run(n int) {
	scale(n)
	C.in_c(C.int(n))
}

func main() { run(sink) }
