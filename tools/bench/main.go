// Bench measures Stackweave beside its peers. Each figure is a ratio from interleaved runs.
//
//	bench [-runs N] [NAME…]
//
// It runs from the root of the checkout, as root, in a PID namespace of its own: use "make bench".
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
)

// benchmarks holds each benchmark by name. The file that implements one adds it.
var benchmarks = map[string]func(*session){}

func main() {
	runs := flag.Int("runs", 5, "interleaved runs of each side")
	binary := flag.String("stackweave", "bin/stackweave", "the command to measure")
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(benchmarks))
	}
	failed := false
	for _, name := range names {
		fmt.Printf("\n%s\n", name)
		if err := runBenchmark(name, *binary, *runs); err != nil {
			fmt.Fprintf(os.Stderr, "bench %s: %v\n", name, err)
			failed = true
		}
	}
	if failed {
		os.Exit(1)
	}
}

func runBenchmark(name, binary string, runs int) (err error) {
	benchmark, known := benchmarks[name]
	if !known {
		return fmt.Errorf("no such benchmark; there are %v", slices.Sorted(maps.Keys(benchmarks)))
	}
	scratch, err := os.MkdirTemp("", "stackweave-bench-")
	if err != nil {
		return err
	}
	defer func() {
		_ = os.RemoveAll(scratch)
		switch cause := recover().(type) {
		case nil:
		case abort:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	benchmark(&session{stackweave: binary, scratch: scratch, runs: runs})
	return nil
}
