package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	benchFrequency = 499
	warmUp         = 2 * time.Second
	measured       = 2 * time.Second
	turnLength     = 100 * time.Millisecond
	// kernelStackLimit is the default of kernel.perf_event_max_stack, where bpf_get_stack stops.
	kernelStackLimit = 127
)

// kernelCost is the kernel's own account of the time that a BPF program took, over the steady part of a recording.
type kernelCost struct {
	nanosecondsPerSample, framesPerSample, shareInKernel float64
}

func (c kernelCost) nanosecondsPerFrame() float64 { return c.nanosecondsPerSample / c.framesPerSample }

// onEveryCPU runs a shell command in a loop on each CPU, so that nearly every run of a sampling program takes a stack.
func onEveryCPU(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", strings.Repeat("while :; do "+script+"; done & ", runtime.NumCPU())+"wait")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// onEveryCPUAfterInput is onEveryCPU for loops that begin once standard input is closed.
func onEveryCPUAfterInput(script string) *exec.Cmd {
	cmd := onEveryCPU(script)
	cmd.Args[2] = "read -r _; " + cmd.Args[2]
	return cmd
}

func endGroup(cmd *exec.Cmd) {
	check(syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	_ = cmd.Wait()
}

// sampled is a workload under a sampling program. It runs only during a turn, so that two can take short turns: the
// cost of an interrupt on a shared machine drifts by a factor of two within seconds.
type sampled struct {
	cmd *exec.Cmd
	// read returns the program's run time and its samples so far.
	read           func() (time.Duration, int64)
	finish         func() kernelCost
	spent, samples float64
}

func (w *sampled) turn(length time.Duration) (spent, samples float64) {
	check(syscall.Kill(-w.cmd.Process.Pid, syscall.SIGCONT))
	spentBefore, samplesBefore := w.read()
	time.Sleep(length)
	spentAfter, samplesAfter := w.read()
	check(syscall.Kill(-w.cmd.Process.Pid, syscall.SIGSTOP))
	return float64(spentAfter - spentBefore), float64(samplesAfter - samplesBefore)
}

// inTurns measures workloads that have been warmed up.
func inTurns(workloads ...*sampled) (costs []kernelCost) {
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	for range measured / turnLength {
		for _, w := range workloads {
			spent, samples := w.turn(turnLength)
			w.spent, w.samples = w.spent+spent, w.samples+samples
		}
	}
	for _, w := range workloads {
		cost := w.finish()
		cost.nanosecondsPerSample = w.spent / w.samples
		costs = append(costs, cost)
	}
	return costs
}

// kernelTime measures our walk of a shell command's processes.
func kernelTime(script string, options collector.Options) kernelCost {
	w, _ := underOurWalk(script, options)
	return inTurns(w)[0]
}

// underOurWalk warms a workload up, and returns it with the depth of its stacks.
func underOurWalk(script string, options collector.Options) (w *sampled, depth float64) {
	options.Command, options.Frequency = onEveryCPU(script), benchFrequency
	others := samplingPrograms("/proc/self")
	c := must(collector.Start(options))
	programs := slices.DeleteFunc(samplingPrograms("/proc/self"), func(path string) bool { return slices.Contains(others, path) })
	w = &sampled{cmd: options.Command, read: func() (time.Duration, int64) { return runTime(programs), c.Stats().Walks }}
	w.turn(warmUp)
	depth = meanDepth(c.Flush())
	before := c.Stats()
	w.finish = func() kernelCost {
		defer func() { _ = c.Close() }()
		endGroup(w.cmd)
		profile, after := c.Flush(), c.Stats()
		return kernelCost{
			framesPerSample: meanDepth(profile),
			shareInKernel:   1 - float64(after.InUserSpace-before.InUserSpace)/float64(after.Samples-before.Samples),
		}
	}
	return w, depth
}

func meanDepth(profile *stack.Profile) float64 {
	var frames, samples int64
	for _, sample := range profile.Samples {
		frames, samples = frames+sample.Values[0]*int64(len(sample.Stack)), samples+sample.Values[0]
	}
	return float64(frames) / float64(samples)
}

// samplingPrograms lists the files in /proc that describe a process's perf_event programs.
func samplingPrograms(process string) []string {
	return slices.DeleteFunc(must(filepath.Glob(process+"/fdinfo/*")), func(path string) bool {
		info, _ := os.ReadFile(path)
		return !strings.Contains(string(info), "prog_type:\t7\n") // BPF_PROG_TYPE_PERF_EVENT
	})
}

func runTime(programs []string) (total time.Duration) {
	for _, path := range programs {
		total += time.Duration(numberAfter(path, "run_time_ns:"))
	}
	return total
}

// underFramePointers has a command with frame pointers sampled by a program that does nothing but call bpf_get_stack.
func underFramePointers(script string) *sampled {
	// A value is the samples, their bytes of frames, and the frames.
	buffer := must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8 * (2 + kernelStackLimit), MaxEntries: 1}))
	program := must(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.PerfEvent, License: "Dual MIT/GPL", Instructions: framePointerWalk(buffer)}))
	w := &sampled{cmd: onEveryCPUAfterInput(script)}
	input := must(w.cmd.StdinPipe())
	check(w.cmd.Start())
	// The event follows the command's processes, so the program needs no filter.
	event := must(unix.PerfEventOpen(&unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK, Sample: uint64(time.Second / benchFrequency), Bits: unix.PerfBitInherit,
	}, w.cmd.Process.Pid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC))
	check(unix.IoctlSetInt(event, unix.PERF_EVENT_IOC_SET_BPF, program.FD()))
	check(input.Close())
	w.read = func() (time.Duration, int64) {
		stats := must(program.Stats())
		return stats.Runtime, int64(stats.RunCount)
	}
	w.finish = func() kernelCost {
		endGroup(w.cmd)
		var values [][2 + kernelStackLimit]uint64
		check(errors.Join(buffer.Lookup(uint32(0), &values), unix.Close(event), program.Close(), buffer.Close()))
		var samples, bytes float64
		for _, value := range values {
			samples, bytes = samples+float64(value[0]), bytes+float64(value[1])
		}
		return kernelCost{framesPerSample: bytes / 8 / samples, shareInKernel: 1}
	}
	w.turn(turnLength)
	return w
}

func framePointerWalk(buffer *ebpf.Map) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.StoreImm(asm.RFP, -4, 0, asm.Word),
		asm.LoadMapPtr(asm.R1, buffer.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, "end"), asm.Mov.Reg(asm.R7, asm.R0),
		asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Reg(asm.R2, asm.R7), asm.Add.Imm(asm.R2, 16),
		asm.Mov.Imm(asm.R3, 8*kernelStackLimit), asm.Mov.Imm(asm.R4, unix.BPF_F_USER_STACK),
		asm.FnGetStack.Call(), asm.JSLE.Imm(asm.R0, 0, "end"),
		asm.LoadMem(asm.R1, asm.R7, 0, asm.DWord), asm.Add.Imm(asm.R1, 1), asm.StoreMem(asm.R7, 0, asm.R1, asm.DWord),
		asm.LoadMem(asm.R1, asm.R7, 8, asm.DWord), asm.Add.Reg(asm.R1, asm.R0), asm.StoreMem(asm.R7, 8, asm.R1, asm.DWord),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("end"), asm.Return(),
	}
}
