package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

const (
	agentInterval = 10 * time.Second
	// ticksPerSecond is USER_HZ.
	ticksPerSecond = 100
)

func init() {
	benchmarks["agent"] = benchAgent
	benchmarks["agent-cap"] = benchAgentCap
}

// benchAgent measures an agent with no flags on a busy node. Each run is one interval, after two to warm up.
func benchAgent(s *session) {
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	defer s.busyNode(0)()
	a := s.startAgent(s.path("history"))
	defer a.stop(syscall.SIGTERM)
	time.Sleep(time.Until(time.Now().Truncate(agentInterval).Add(5 * agentInterval / 2)))

	inKernel := func() float64 { return a.sumOfDescriptors("prog_type", "run_time_ns") / 1e6 }
	inProcess := func() float64 { return 1000 * a.metrics()["cpu_seconds_total"] }
	var kernel, ours, node, resident, inMaps, memory []float64
	for range s.runs {
		kernelBefore, processBefore, nodeBefore := inKernel(), inProcess(), nodeMilliseconds()
		for range agentInterval / time.Second {
			time.Sleep(time.Second)
			f := a.look()
			resident, inMaps, memory = append(resident, f.resident), append(inMaps, f.maps), append(memory, f.total())
		}
		spent := inKernel() - kernelBefore
		kernel, ours, node = append(kernel, spent), append(ours, spent+inProcess()-processBefore), append(node, nodeMilliseconds()-nodeBefore)
	}
	printRatio("the agent's CPU time in an interval", "ms", "the node's", ours, node)
	fmt.Printf("    of which in BPF programs: %.3g ms\n", median(kernel))
	fmt.Printf("    over all intervals, with the merging of the history: %.3f%%\n", 100*sum(ours)/sum(node))
	fmt.Printf("  resident memory plus maps: %.1f MB (%.1f to %.1f); resident %.1f MB, maps %.1f MB\n",
		median(memory), slices.Min(memory), slices.Max(memory), median(resident), median(inMaps))
	printCompleteness(a.get("/api/v1/profile?from=-1d"))
}

// nodeMilliseconds is the time that all CPUs have been busy.
func nodeMilliseconds() float64 {
	var user, nice, system, idle, waiting, interrupts, softInterrupts float64
	must(fmt.Sscanf(string(must(os.ReadFile("/proc/stat"))), "cpu %f %f %f %f %f %f %f",
		&user, &nice, &system, &idle, &waiting, &interrupts, &softInterrupts))
	return (user + nice + system + interrupts + softInterrupts) * 1000 / ticksPerSecond
}

// benchAgentCap runs two agents side by side, one with a memory limit, on a node whose programs need more than that.
func benchAgentCap(s *session) {
	const limit, programs, functions = "64M", 48, 60_000
	var source strings.Builder
	for i := range functions {
		fmt.Fprintf(&source, ".type %[1]s,@function\n%[1]s: .cfi_startproc\nsub $%[2]d,%%rsp; .cfi_adjust_cfa_offset %[2]d\n"+
			"mov $3000,%%ecx\n1: dec %%ecx; jnz 1b\nadd $%[2]d,%%rsp; .cfi_adjust_cfa_offset -%[2]d\nret\n.cfi_endproc\n.size %[1]s,.-%[1]s\n",
			fmt.Sprint("a_function_with_a_name_as_long_as_those_of_cplusplus_", i), 8+i%32*8)
	}
	fmt.Fprintf(&source, ".globl main\n.type main,@function\nmain: .cfi_startproc\n")
	for i := range functions {
		fmt.Fprintf(&source, "call a_function_with_a_name_as_long_as_those_of_cplusplus_%d\n", i)
	}
	source.WriteString("xor %eax,%eax\nret\n.cfi_endproc\n.size main,.-main\n.section .note.GNU-stack,\"\",@progbits\n")
	check(os.WriteFile(s.path("large.s"), []byte(source.String()), 0o600))
	image := must(os.ReadFile(s.build("large", "gcc", s.path("large.s"))))
	for i := range programs {
		check(os.WriteFile(s.path(fmt.Sprint("large-", i)), image, 0o700))
	}
	load := background(fmt.Sprintf(`while :; do for program in %s-*; do "$program"; done; done`, s.path("large")))
	check(load.Start())
	defer endGroup(load)

	limits := []string{limit, "0"}
	agents, memory := make([]*runningAgent, len(limits)), make([]memoryLog, len(limits))
	for i, limit := range limits {
		agents[i] = s.startAgent(s.path("history-"+limit), "--memory-limit", limit, "-F", "99", "--interval", "4s")
		defer agents[i].stop(syscall.SIGTERM)
	}
	for _, a := range agents {
		a.look() // which forgets the peak of the start
	}
	for range 50 * s.runs {
		time.Sleep(100 * time.Millisecond)
		for i, a := range agents {
			memory[i].add(a.look())
		}
	}
	for i, a := range agents {
		metrics := a.metrics()
		fmt.Printf("  --memory-limit %s: resident memory plus maps %.1f MB, at most %.1f MB; %.0f evictions, %.0f samples lost, %.2f s of CPU\n",
			limits[i], median(memory[i].totals), memory[i].peak, metrics["evictions_total"], metrics["lost_samples_total"], metrics["cpu_seconds_total"])
		printCompleteness(a.get("/api/v1/profile?from=-1d"))
	}
}
