package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
)

func init() {
	benchmarks["scale"] = benchScale
	benchmarks["scale-stacks"] = benchScaleStacks
}

func (s *session) scaleProgram() string {
	return s.build("scale", "gcc", "-O2", "-pthread", "tools/bench/testdata/scale.c")
}

func benchScaleStacks(s *session) {
	program := s.scaleProgram()
	printGrowth("distinct stacks", 1_000_000, func(size int) footprint {
		return s.recordBeside(exec.Command(program, "stacks", strconv.Itoa(size)), "-F", "10000", "-o", s.path("scale.pb.gz"))
	})
}

// benchScale records each workload at its usual size and at ten times that. A ratio up to 10 is growth with the work.
func benchScale(s *session) {
	const binaries = 1000
	program := s.scaleProgram()
	image := must(os.ReadFile(program))
	for i := range binaries {
		check(os.WriteFile(fmt.Sprint(program, "-", i), image, 0o700))
	}
	sized := func(mode string, flags ...string) func(int) footprint {
		return func(size int) footprint {
			return s.recordBeside(exec.Command(program, mode, strconv.Itoa(size)), append(flags, "-o", s.path("scale.pb.gz"))...)
		}
	}
	compile := s.compileScript("g++")
	for _, c := range []struct {
		what   string
		size   int
		record func(int) footprint
	}{
		{"processes", 5000, sized("processes", "-F", "999")},
		{"threads", 20000, sized("threads", "-F", "999", "--by-thread")},
		{"distinct binaries", binaries, sized("binaries", "-F", "999")},
		{"execs a second", 500, sized("execs", "-F", "999")},
		{"Hz", 10000, func(frequency int) footprint {
			workload := exec.Command("sh", "-c", "read -r _; "+compile+" & "+compile+"; wait")
			return s.recordBeside(workload, "-F", strconv.Itoa(frequency), "-o", s.path("scale.pb.gz"))
		}},
	} {
		printGrowth(c.what, c.size, c.record)
	}
}

func printGrowth(what string, size int, measure func(size int) footprint) {
	usual, large := measure(size/10), measure(size)
	fmt.Printf("  %d %s: %.2f s of CPU, %.1f times that of a tenth; %d MB resident, %.1f times\n    %s\n", size, what,
		large.cpu.Seconds(), float64(large.cpu)/float64(usual.cpu), large.peakBytes/megabyte, float64(large.peakBytes)/float64(usual.peakBytes), large.summary)
}
