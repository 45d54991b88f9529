package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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
	warmUp         = time.Second
	measured       = 2 * time.Second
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

func endGroup(cmd *exec.Cmd) {
	check(syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	_ = cmd.Wait()
}

// kernelTime measures our walk of a shell command's processes.
func kernelTime(script string, options collector.Options) kernelCost {
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	options.Command, options.Frequency = onEveryCPU(script), benchFrequency
	c := must(collector.Start(options))
	defer func() { _ = c.Close() }()
	defer endGroup(options.Command)
	time.Sleep(warmUp)
	c.Flush()
	before, spent := c.Stats(), samplingTime()
	time.Sleep(measured)
	spent, walks := samplingTime()-spent, c.Stats().Walks-before.Walks
	check(c.Stop())
	profile, after := c.Flush(), c.Stats()
	return kernelCost{
		float64(spent) / float64(walks), meanDepth(profile),
		1 - float64(after.InUserSpace-before.InUserSpace)/float64(after.Samples-before.Samples),
	}
}

func meanDepth(profile *stack.Profile) float64 {
	var frames, samples int64
	for _, sample := range profile.Samples {
		frames, samples = frames+sample.Values[0]*int64(len(sample.Stack)), samples+sample.Values[0]
	}
	return float64(frames) / float64(samples)
}

// samplingTime is the run time of this process's perf_event programs.
func samplingTime() (total time.Duration) {
	for _, path := range must(filepath.Glob("/proc/self/fdinfo/*")) {
		info, _ := os.ReadFile(path)
		if _, rest, ok := strings.Cut(string(info), "run_time_ns:"); ok && strings.Contains(string(info), "prog_type:\t7\n") {
			var spent time.Duration
			must(fmt.Sscan(rest, &spent))
			total += spent
		}
	}
	return total
}

// framePointerTime measures a program that does nothing but call bpf_get_stack, on a command with frame pointers.
func framePointerTime(script string) kernelCost {
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	// A value is the samples, their bytes of frames, and the frames.
	buffer := must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8 * (2 + kernelStackLimit), MaxEntries: 1}))
	defer func() { _ = buffer.Close() }()
	program := must(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.PerfEvent, License: "Dual MIT/GPL", Instructions: framePointerWalk(buffer)}))
	defer func() { _ = program.Close() }()
	cmd := onEveryCPU(script)
	cmd.Args[2] = "read -r _; " + cmd.Args[2]
	gate := must(cmd.StdinPipe())
	check(cmd.Start())
	defer endGroup(cmd)
	// The event follows the command's processes, so the program needs no filter.
	event := must(unix.PerfEventOpen(&unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK, Sample: uint64(time.Second / benchFrequency), Bits: unix.PerfBitInherit,
	}, cmd.Process.Pid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC))
	check(unix.IoctlSetInt(event, unix.PERF_EVENT_IOC_SET_BPF, program.FD()))
	check(gate.Close())
	time.Sleep(measured)
	check(unix.Close(event))
	var values [][2 + kernelStackLimit]uint64
	check(buffer.Lookup(uint32(0), &values))
	var samples, bytes float64
	for _, value := range values {
		samples, bytes = samples+float64(value[0]), bytes+float64(value[1])
	}
	return kernelCost{float64(must(program.Stats()).Runtime) / samples, bytes / 8 / samples, 1}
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
