package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// lastRelease is the commit that the "release" benchmarks set the command beside.
const lastRelease = "0961717"

func init() {
	benchmarks["release-walk"] = benchReleaseWalk
	benchmarks["release-commands"] = benchReleaseCommands
}

// released returns a session like s, for the command as it was released.
func (s *session) released() *session {
	directory := cache("release-" + lastRelease)
	other := *s
	other.stackweave = filepath.Join(directory, "stackweave")
	if _, err := os.Stat(other.stackweave); err != nil {
		const script = `mkdir -p "$1" && git archive "$0" | tar -xC "$1" && cd "$1" && CGO_ENABLED=0 go build -buildvcs=false ./cmd/stackweave`
		run(exec.Command("sh", "-c", script, lastRelease, directory))
	}
	return &other
}

// beside measures several figures of both commands in turn.
func (s *session) beside(what string, units []string, measure func(*session) []float64) {
	old, ours, theirs := s.released(), make([][]float64, len(units)), make([][]float64, len(units))
	for range s.runs {
		a, b := measure(s), measure(old)
		for i := range units {
			ours[i], theirs[i] = append(ours[i], a[i]), append(theirs[i], b[i])
		}
	}
	for i, unit := range units {
		printRatio(what, unit, lastRelease, ours[i], theirs[i])
	}
}

// benchReleaseWalk has both commands sample one workload at the same time, since the cost of an interrupt drifts.
func benchReleaseWalk(s *session) {
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	native := s.chainProgram("plain", "-fomit-frame-pointer")
	for _, c := range [][2]string{
		{"32 frames", native + " 32"}, {"100 frames", native + " 100"}, {"1,000 frames", native + " 1000"},
		{"100 Haskell frames", s.haskellChain() + " 100"}, {"clang-16", s.compileScript("clang-16")},
	} {
		workload := onEveryCPUAfterInput(c[1])
		input := must(workload.StdinPipe())
		check(workload.Start())
		ours, endOurs := s.recordUntilEnded(workload.Process.Pid)
		theirs, endTheirs := s.released().recordUntilEnded(workload.Process.Pid)
		check(input.Close())
		time.Sleep(warmUp)
		var a, b []float64
		for range s.runs {
			_, _ = ours(), theirs()
			time.Sleep(time.Second)
			a, b = append(a, ours()), append(b, theirs())
		}
		endOurs()
		endTheirs()
		endGroup(workload)
		printRatio("kernel time per sample, "+c[0], "ns", lastRelease, a, b)
	}
}

// recordUntilEnded returns a function that gives the nanoseconds of each run of the BPF program since its last call.
func (s *session) recordUntilEnded(pid int) (cost func() float64, end func()) {
	record := exec.Command(s.stackweave, "record", "-F", strconv.Itoa(benchFrequency), "-p", strconv.Itoa(pid), "-o", s.path("out.folded"))
	check(record.Start())
	directory := fmt.Sprintf("/proc/%d", record.Process.Pid)
	for !hasPerfEvent(directory) {
		time.Sleep(footprintPolling)
	}
	programs := samplingPrograms(directory)
	var spent, runs float64
	cost = func() float64 {
		spentBefore, runsBefore := spent, runs
		spent, runs = float64(runTime(programs)), float64(numberAfter(programs[0], "run_cnt:"))
		return (spent - spentBefore) / (runs - runsBefore)
	}
	return cost, func() {
		_ = record.Process.Signal(syscall.SIGINT)
		_ = record.Wait()
	}
}

func benchReleaseCommands(s *session) {
	timeAndMemory := []string{"ms of CPU", "MB"}
	ofFootprint := func(f footprint) []float64 { return []float64{1000 * f.cpu.Seconds(), float64(f.peakBytes) / megabyte} }
	// A shell may start any runtime, so those are loaded ahead for it.
	for _, command := range []string{"true", "sh -c :"} {
		s.beside("record -- "+command, []string{"ms", "ms of CPU"}, func(s *session) []float64 {
			u := run(exec.Command(s.stackweave, append([]string{"record", "-o", s.path("out.html"), "--"}, strings.Fields(command)...)...))
			return []float64{1000 * u.wall.Seconds(), 1000 * u.cpu.Seconds()}
		})
	}
	compile := s.compileScript("g++")
	s.beside("record of a compile loop for 5 s", timeAndMemory, func(s *session) []float64 {
		loop := onEveryCPUAfterInput(compile)
		defer endGroup(loop)
		return ofFootprint(s.recordBeside(loop, "-F", "999", "-d", "5", "-o", s.path("out.html")))
	})
	scale := s.scaleProgram()
	s.beside("record of 50,000 distinct stacks", timeAndMemory, func(s *session) []float64 {
		return ofFootprint(s.recordBeside(exec.Command(scale, "stacks", "50000"), "-F", "10000", "-o", s.path("out.pb.gz")))
	})
	pid, end := startReady(s.build("crowd", "gcc", "-O2", "-g", "-pthread", "tests/dump/testdata/crowd.c"), "1000")
	defer end()
	s.beside("dump of 1,000 threads", []string{"ms"}, func(s *session) []float64 {
		return []float64{1000 * run(exec.Command(s.stackweave, "dump", "-p", pid)).wall.Seconds()}
	})
	stacks := s.manyStacks(100_000)
	s.beside("top functions of 100,000 stacks", []string{"ms of CPU"}, func(s *session) []float64 {
		return []float64{1000 * run(exec.Command(s.stackweave, "report", stacks)).cpu.Seconds()}
	})
}

// threadMilliseconds asks the scheduler, so that the agent does no work to answer.
func (a *runningAgent) threadMilliseconds() (total float64) {
	for _, path := range must(filepath.Glob(a.proc("task/*/schedstat"))) {
		total += float64(numberAfter(path, "")) / 1e6
	}
	return total
}
