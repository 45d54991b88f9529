package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

func init() {
	benchmarks["record"] = benchRecord
	benchmarks["start"] = benchStart
	benchmarks["unprivileged"] = benchUnprivileged
}

func benchRecord(s *session) {
	const seconds, frequency, mostRuns = "120", "999", 1
	script := s.compileScript("g++") + "; gcc -O2 -c tools/bench/testdata/scale.c -o /dev/null"
	var ours, theirs []float64
	var last footprint
	for range min(s.runs, mostRuns) {
		loop := onEveryCPUAfterInput(script)
		last = s.recordBeside(loop, "-F", frequency, "-d", seconds, "-o", s.path("flamegraph.html"))
		endGroup(loop)

		loop = onEveryCPU(script)
		loop.Args[2] = "sleep 1; " + loop.Args[2]
		check(loop.Start())
		perf := run(exec.Command("perf", "record", "--no-buildid-cache", "--call-graph", "dwarf", "-F", frequency, "-o", s.path("perf.data"),
			"-p", strconv.Itoa(loop.Process.Pid), "--", "sleep", seconds)).cpu
		endGroup(loop)
		// To find inlined calls, which we do, perf would spend minutes in addr2line.
		perf += run(exec.Command("perf", "script", "--no-inline", "-i", s.path("perf.data"))).cpu
		ours, theirs = append(ours, last.cpu.Seconds()), append(theirs, perf.Seconds())
	}
	printRatio("CPU time for 2 minutes of a compile loop", "s", "perf record and perf script --no-inline", ours, theirs)
	fmt.Printf("    %s; %.2f s in BPF, at most %d MB resident\n", last.summary, last.inBPF.Seconds(), last.peakBytes/megabyte)
}

func benchStart(s *session) {
	milliseconds := func(command ...string) func() float64 {
		return func() float64 { return 1000 * run(exec.Command(command[0], command[1:]...)).wall.Seconds() }
	}
	s.compare("record -- true, start to finish", "ms", "perf record",
		milliseconds(s.stackweave, "record", "-o", s.path("flamegraph.html"), "--", "true"),
		milliseconds("perf", "--buildid-dir", s.path("cache"), "record", "--call-graph", "dwarf", "-o", s.path("perf.data"), "--", "true"))
}

// benchUnprivileged records a compiler without CAP_BPF, beside perf with copies of the same size.
func benchUnprivileged(s *session) {
	const frequency, mostRuns = "999", 3
	var summary bytes.Buffer
	withoutBPF := func(command ...string) time.Duration {
		cmd := exec.Command("setpriv", append([]string{"--bounding-set=-all,+perfmon", "--"}, command...)...)
		cmd.Stderr = &summary
		return run(cmd).cpu
	}
	script := s.compileScript("g++")
	var ours, theirs []float64
	for range min(s.runs, mostRuns) {
		perf := withoutBPF("perf", "record", "--no-buildid-cache", "--call-graph", "dwarf,64512", "-m", "4M", "-e", "cpu-clock", "-F", frequency,
			"-o", s.path("perf.data"), "--", "sh", "-c", script)
		perf += withoutBPF("perf", "script", "--no-inline", "-i", s.path("perf.data"))
		summary.Reset()
		own := withoutBPF(s.stackweave, "record", "-F", frequency, "-o", s.path("out.folded"), "--", "sh", "-c", script)
		ours, theirs = append(ours, own.Seconds()), append(theirs, perf.Seconds())
	}
	printRatio("CPU time of a compilation and its recording", "s", "perf record and perf script", ours, theirs)
	first, _, _ := strings.Cut(summary.String(), "\n")
	fmt.Printf("    %s\n", first)
}
