package main

import (
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/stackweave/stackweave/userspace/collector"
)

// eventsPerRun is few enough for every one to get a stack.
const eventsPerRun = 100_000

func init() { benchmarks["events"] = benchEvents }

// hook attaches something to a process that is waiting to start.
type hook func(pid int) io.Closer

func benchEvents(s *session) {
	program := s.build("events", "gcc", "-O2", "tools/bench/testdata/events.c")
	s.compareHooks("time per uprobe hit, 20 frames", program, "calls", "uprobe:"+program+":probed", func(pid int) io.Closer {
		empty := emptyProgram(ebpf.ProgramSpec{Type: ebpf.Kprobe})
		defer func() { _ = empty.Close() }()
		return must(must(link.OpenExecutable(program)).Uprobe("probed", empty, &link.UprobeOptions{PID: pid}))
	})
	s.compareHooks("time per context switch with off-cpu, 20 user frames", program, "switches", "off-cpu", func(int) io.Closer {
		empty := emptyProgram(ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: ebpf.AttachTraceRawTp, AttachTo: "sched_switch"})
		defer func() { _ = empty.Close() }()
		return must(link.AttachTracing(link.TracingOptions{Program: empty}))
	})
}

func emptyProgram(spec ebpf.ProgramSpec) *ebpf.Program {
	spec.License, spec.Instructions = "Dual MIT/GPL", asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
	return must(ebpf.NewProgram(&spec))
}

func (s *session) compareHooks(what, program, mode, event string, empty hook) {
	var ours, theirs, added []float64
	var thinned int64
	for i := range s.runs {
		var c *collector.Collector
		ours = append(ours, timeUnder(program, mode, func(pid int) io.Closer {
			c = must(collector.Start(collector.Options{PIDs: []int{pid}, Events: []string{event}}))
			return flushOnClose{c}
		}))
		theirs = append(theirs, timeUnder(program, mode, empty))
		added, thinned = append(added, ours[i]-theirs[i]), thinned+c.Stats().Thinned
	}
	printRatio(what, "ns", "an empty BPF program", ours, theirs)
	fmt.Printf("    added: %.0f ns; %d events went without a stack of their own\n", median(added), thinned)
}

// flushOnClose brings a collector's statistics up to date.
type flushOnClose struct{ *collector.Collector }

func (f flushOnClose) Close() error {
	f.Flush()
	return f.Collector.Close()
}

// timeUnder returns the program's own account of its time per event.
func timeUnder(program, mode string, attach hook) float64 {
	cmd := exec.Command(program, mode, strconv.Itoa(eventsPerRun))
	var output strings.Builder
	cmd.Stdout = &output
	input := must(cmd.StdinPipe())
	check(cmd.Start())
	attached := attach(cmd.Process.Pid)
	check(input.Close())
	check(cmd.Wait())
	check(attached.Close())
	return must(strconv.ParseFloat(strings.TrimSpace(output.String()), 64))
}
