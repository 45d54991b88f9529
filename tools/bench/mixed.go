package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

func init() {
	benchmarks["mixed"] = func(s *session) { s.compareAgents(s.mixedNode) }
	benchmarks["mixed-off-cpu"] = func(s *session) { s.compareAgents(s.mixedNode, "-e", "cpu-clock,off-cpu") }
	benchmarks["mixed-cap"] = func(s *session) { s.compareAgents(s.mixedNode, "--memory-limit", "64M") }
	benchmarks["agent-compile"] = func(s *session) { s.compareAgents(s.compileNode) }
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

// compareAgents runs this agent and the released one side by side. A run is four intervals, after three to warm up.
// It takes eight runs to hold a merge of the history, and for the memory to settle.
func (s *session) compareAgents(node func() []*exec.Cmd, flags ...string) {
	const period = 4 * agentInterval
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	old := s.released()
	for _, loop := range node() {
		check(loop.Start())
		defer endGroup(loop)
	}
	agents := [...]*runningAgent{s.startAgent(s.path("ours"), flags...), old.startAgent(s.path("theirs"), flags...)}
	for _, a := range agents {
		defer a.stop(syscall.SIGTERM)
	}
	warmUpPeak := agents[0].peakDuring(func() { time.Sleep(time.Until(time.Now().Truncate(agentInterval).Add(7 * agentInterval / 2))) })

	const overBudget = `incomplete_samples_total{reason="over budget"}`
	atStart := agents[0].metrics()[overBudget]
	var inBPF, cpu, memory [len(agents)][]float64
	var busy []float64
	spent := func(i int) (kernel, all float64) {
		kernel = agents[i].sumOfDescriptors("prog_type", "run_time_ns") / 1e6
		return kernel, kernel + agents[i].threadMilliseconds()
	}
	for range s.runs {
		var kernelBefore, before [len(agents)]float64
		for i := range agents {
			kernelBefore[i], before[i] = spent(i)
		}
		busyBefore := nodeMilliseconds()
		for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(time.Second) {
			for i, a := range agents {
				resident, inMaps := a.memory()
				memory[i] = append(memory[i], resident+inMaps)
			}
		}
		for i := range agents {
			kernel, all := spent(i)
			inBPF[i], cpu[i] = append(inBPF[i], kernel-kernelBefore[i]), append(cpu[i], all-before[i])
		}
		busy = append(busy, nodeMilliseconds()-busyBefore)
	}
	printRatio(fmt.Sprint("the agent's CPU time in ", period), "ms", lastRelease, cpu[0], cpu[1])
	printRatio("the same in all runs", "ms", lastRelease, []float64{sum(cpu[0])}, []float64{sum(cpu[1])})
	printRatio("of which in BPF", "ms", lastRelease, inBPF[0], inBPF[1])
	printRatio("the agent's CPU time in all runs", "ms", "the node's", []float64{sum(cpu[0])}, []float64{sum(busy)})
	printRatio("resident memory plus maps", "MB", lastRelease, memory[0], memory[1])
	_, inMaps := agents[0].memory()
	seconds := len(memory[0]) / s.runs
	fmt.Printf("    %.1f MB in the first run and %.1f MB in the last, at most %.1f MB, and %.1f MB in the warm-up; the maps take %.1f MB\n",
		median(memory[0][:seconds]), median(memory[0][len(memory[0])-seconds:]), slices.Max(memory[0]), warmUpPeak, inMaps)
	metrics := agents[0].metrics()
	fmt.Printf("    of %.0f samples of all events, %.0f are complete, %.0f lost and %.0f over budget, %.0f of those in the warm-up\n",
		metrics["samples_total"], metrics["complete_samples_total"], metrics["lost_samples_total"], metrics[overBudget], atStart)
	for _, a := range agents {
		printCompleteness(a.get("/api/v1/profile?from=-1d"))
	}
}

// benchAgentRestart starts two agents beside $RESTART_COMMAND, or on the mixed node. One finds the names and the
// excerpts that an earlier agent has left.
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
		time.Sleep(4 * agentInterval)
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
