package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const megabyte = 1e6

// session is what one benchmark works with.
type session struct {
	stackweave string
	scratch    string
	runs       int
}

// abort ends one benchmark and lets the others run.
type abort struct{ error }

func check(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (s *session) path(name string) string { return filepath.Join(s.scratch, name) }

// cache is where tools/setup puts things.
func cache(name string) string {
	return must(filepath.Abs(filepath.Join(cmp.Or(os.Getenv("STACKWEAVE_CACHE"), ".cache"), name)))
}

// build runs a compiler that takes "-o FILE", and returns the file's path.
func (s *session) build(name, compiler string, args ...string) string {
	run(exec.Command(compiler, append(args, "-o", s.path(name))...))
	return s.path(name)
}

// buildGo is build for the go command, which wants its flags first.
func (s *session) buildGo(name string, args ...string) string {
	run(exec.Command("go", append([]string{"build", "-o", s.path(name)}, args...)...))
	return s.path(name)
}

// usage is what a command and the descendants that it waited for used.
type usage struct {
	wall, cpu time.Duration
	peakBytes int64
}

// run runs a command that must succeed.
func run(cmd *exec.Cmd) usage {
	var stderr bytes.Buffer
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	start := time.Now()
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("%s: %w\n%s", cmd, err, &stderr))
	}
	state := cmd.ProcessState
	return usage{time.Since(start), state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss << 10}
}

// compare measures two sides in turn, and prints their medians and the median and range of their ratio.
func (s *session) compare(what, unit, peer string, ours, theirs func() float64) {
	var a, b []float64
	for range s.runs {
		a, b = append(a, ours()), append(b, theirs())
	}
	printRatio(what, unit, peer, a, b)
}

// printRatio prints pairs of figures that were measured in turn.
func printRatio(what, unit, peer string, ours, theirs []float64) {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / theirs[i]
	}
	fmt.Printf("  %s: %.4g %s, %s %.4g %s, ratio %.3g (%.3g to %.3g)\n", what, median(ours), unit, peer, median(theirs),
		unit, median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}
