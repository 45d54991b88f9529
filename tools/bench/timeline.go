package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/stackweave/stackweave/userspace/collector"
)

func init() { benchmarks["timeline"] = benchTimeline }

// benchTimeline gives what keeping times adds to a context switch, and what a timeline that overflows costs to write and read.
func benchTimeline(s *session) {
	const overflowing = "1200000"
	program := s.build("events", "gcc", "-O2", "tools/bench/testdata/events.c")
	under := func(trace func() func([]collector.Event)) func() float64 {
		return func() float64 {
			return timeUnder(program, "switches", func(pid int) io.Closer {
				return flushOnClose{must(collector.Start(collector.Options{PIDs: []int{pid}, Events: []string{"wall"}, Wakers: true, Trace: trace()}))}
			})
		}
	}
	s.compare("time per context switch with a timeline, 20 user frames", "ns", "wall with wakers",
		under(func() func([]collector.Event) { return new(collector.Keeper).Add }), under(func() func([]collector.Event) { return nil }))

	show := func(what, file string, args ...string) {
		u := run(exec.Command(s.stackweave, args...))
		fmt.Printf("  %s: %.1f s of CPU, %d MB at the peak, a file of %d MB\n", what, u.cpu.Seconds(), u.peakBytes/megabyte, must(os.Stat(file)).Size()/megabyte)
	}
	full := s.path("full.trace.json")
	show("a full timeline recorded as .trace.json, with the program's own CPU", full, "record", "-o", full, "--", program, "switches", overflowing)
	for _, ending := range []string{"firefox.json", "timeline.html"} {
		show("read back, and written as ."+ending, s.path("full."+ending), "report", full, "-o", s.path("full."+ending))
	}
}
