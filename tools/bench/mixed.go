package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

const (
	agentRun     = 4 * agentInterval
	nameWhenRead = "--name-when-read"
)

func init() {
	benchmarks["mixed"] = func(s *session) { s.compareAgents(s.mixedNode, "", "", nameWhenRead) }
	benchmarks["mixed-off-cpu"] = func(s *session) { s.compareAgents(s.mixedNode, "-e cpu-clock,off-cpu", "") }
	benchmarks["mixed-cap"] = func(s *session) { s.compareAgents(s.mixedNode, "--memory-limit 64M", "", nameWhenRead) }
	benchmarks["agent-compile"] = func(s *session) { s.compareAgents(s.compileNode, "", "", nameWhenRead) }
	benchmarks["agent-restart"] = benchAgentRestart
}

func (s *session) compileNode() []*exec.Cmd {
	return []*exec.Cmd{
		background("while :; do " + s.compileScript("clang-16") + "; done"), background("while :; do " + s.compileScript("gcc") + "; done"),
	}
}

// mixedNode has compilers, a Go server, pandoc, and real programs in Python, Java, JavaScript and Ruby.
func (s *session) mixedNode() []*exec.Cmd {
	const programs = "tools/bench/testdata/mixed/"
	run(exec.Command("go", "build", "-o", s.path("server"), programs+"server.go"))
	return []*exec.Cmd{
		background("while :; do " + s.compileScript("clang-16") + "; " + s.compileScript("gcc") + "; done"),
		background(s.path("server")),
		s.pandocLoop(),
		background(debianPython + " " + programs + "work.py"),
		background(fmt.Sprintf("java -XX:-UsePerfData %[1]sWork.java -d %s %[1]sWork.java", programs, s.scratch)),
		background("node " + programs + "work.js " + cache("lib/node_modules/typescript")),
		background("ruby " + programs + "work.rb"),
	}
}

// measuredAgent has a figure of time for each run, and one of memory for each second.
type measuredAgent struct {
	*runningAgent
	inBPF, cpu []float64
	memory     memoryLog
	// These are of the warm-up.
	earlyPeak, earlyOverBudget float64
}

const overBudget = `incomplete_samples_total{reason="over budget"}`

// compareAgents runs the released agent with some flags, and beside it one of ours for each variant, which is more flags.
// A run is four intervals, after three to warm up. It takes eight runs to hold a merge of the history, and for the memory
// to settle.
func (s *session) compareAgents(node func() []*exec.Cmd, flags string, variants ...string) {
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	sessions := make([]*session, len(variants), len(variants)+1)
	for i := range variants {
		// Agents that ran one file would keep its pages in memory for each other.
		sessions[i] = new(*s)
		sessions[i].stackweave = s.path(fmt.Sprint("stackweave", i))
		run(exec.Command("cp", s.stackweave, sessions[i].stackweave))
	}
	sessions = append(sessions, s.released())
	for _, loop := range node() {
		check(loop.Start())
		defer endGroup(loop)
	}
	agents := make([]*measuredAgent, len(sessions))
	for i, more := range append(variants, "") {
		agents[i] = &measuredAgent{runningAgent: sessions[i].startAgent(s.path(fmt.Sprint("history", i)), strings.Fields(flags+" "+more)...)}
		defer agents[i].stop(syscall.SIGTERM)
	}
	ours, old := agents[:len(variants)], agents[len(variants)]
	var warming sync.WaitGroup
	warm := time.Now().Truncate(agentInterval).Add(7 * agentInterval / 2)
	for _, a := range ours {
		warming.Go(func() {
			a.earlyPeak = a.peakDuring(func() { time.Sleep(time.Until(warm)) })
			a.earlyOverBudget = a.metrics()[overBudget]
		})
	}
	warming.Wait()
	var busy float64
	for range s.runs {
		busy += measureRun(agents)
	}
	for i, a := range ours {
		fmt.Printf("  %s:\n", strings.Join(strings.Fields("agent "+flags+" "+variants[i]), " "))
		a.printBeside(old, busy)
	}
	fmt.Printf("  %s:\n", lastRelease)
	printCompleteness(old.get("/api/v1/profile?from=-1d"))
}

// measureRun returns the milliseconds for which the node was busy.
func measureRun(agents []*measuredAgent) (busy float64) {
	kernelBefore, before := make([]float64, len(agents)), make([]float64, len(agents))
	for i, a := range agents {
		kernelBefore[i], before[i] = a.spent()
	}
	busy = -nodeMilliseconds()
	for end := time.Now().Add(agentRun); time.Now().Before(end); time.Sleep(time.Second) {
		for _, a := range agents {
			a.memory.add(a.look())
		}
	}
	for i, a := range agents {
		kernel, all := a.spent()
		a.inBPF, a.cpu = append(a.inBPF, kernel-kernelBefore[i]), append(a.cpu, all-before[i])
	}
	return busy + nodeMilliseconds()
}

func (a *measuredAgent) spent() (kernel, all float64) {
	kernel = a.sumOfDescriptors("prog_type", "run_time_ns") / 1e6
	return kernel, kernel + a.threadMilliseconds()
}

func (a *measuredAgent) printBeside(old *measuredAgent, busy float64) {
	printRatio(fmt.Sprint("the agent's CPU time in ", agentRun), "ms", lastRelease, a.cpu, old.cpu)
	printRatio("the same in all runs", "ms", lastRelease, []float64{sum(a.cpu)}, []float64{sum(old.cpu)})
	printRatio("of which in BPF", "ms", lastRelease, a.inBPF, old.inBPF)
	printRatio("the agent's CPU time in all runs", "ms", "the node's", []float64{sum(a.cpu)}, []float64{busy})
	held := a.memory.totals
	printRatio("resident memory plus maps", "MB", lastRelease, held, old.memory.totals)
	seconds := len(held) / len(a.cpu)
	fmt.Printf("    %.1f MB in the first run and %.1f MB in the last, at most %.1f MB, and %.1f MB in the warm-up; the maps take %.1f MB\n",
		median(held[:seconds]), median(held[len(held)-seconds:]), a.memory.peak, a.earlyPeak, a.look().maps)
	metrics := a.metrics()
	fmt.Printf("    of %.0f samples of all events, %.0f are complete, %.0f lost and %.0f over budget, %.0f of those in the warm-up\n",
		metrics["samples_total"], metrics["complete_samples_total"], metrics["lost_samples_total"], metrics[overBudget], a.earlyOverBudget)
	printCompleteness(a.get("/api/v1/profile?from=-1d"))
}

// benchAgentRestart starts two agents beside $RESTART_COMMAND, or on the mixed node. One finds the names that an
// earlier agent has left.
func benchAgentRestart(s *session) {
	node := s.mixedNode
	if command := os.Getenv("RESTART_COMMAND"); command != "" {
		node = func() []*exec.Cmd { return []*exec.Cmd{background(command)} }
	}
	for _, loop := range node() {
		check(loop.Start())
		defer endGroup(loop)
	}
	// At this rate it meets as many addresses as it would in half an hour.
	earlier := s.startAgent(s.path("warm"), "-F", "999")
	time.Sleep(35 * time.Second)
	earlier.stop(syscall.SIGTERM)
	var cpu [2][]float64
	var cached []float64
	for run := range s.runs {
		var agents [2]*runningAgent
		var before [2]float64
		// Only one of the two would have these to merge.
		for _, profile := range must(filepath.Glob(s.path("warm/v1/*.pb.gz"))) {
			check(os.Remove(profile))
		}
		for i, directory := range []string{"warm", fmt.Sprint("cold", run)} {
			agents[i] = s.startAgent(s.path(directory))
			before[i] = agents[i].threadMilliseconds()
		}
		time.Sleep(agentRun)
		cached = append(cached, agents[0].metrics()["cached_names_total"])
		for i, a := range agents {
			cpu[i] = append(cpu[i], a.threadMilliseconds()-before[i])
		}
		for _, a := range agents {
			a.stop(syscall.SIGTERM)
		}
	}
	printRatio("user-space CPU time after a restart", "ms", "a first start", cpu[0], cpu[1])
	fmt.Printf("    %.0f names came from the cache\n", median(cached))
}
