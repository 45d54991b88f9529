package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func init() { benchmarks["parked"] = benchParked }

// waitingModes are the ways to find out why a server is slow. Each has the flags of record, and the name of its output.
var waitingModes = []struct{ flags, output string }{
	{"-e parked", "profile.pb.gz"},
	{"-e cpu-clock", "profile.pb.gz"},
	{"-e off-cpu", "profile.pb.gz"},
	{"-e off-cpu --wakers", "profile.pb.gz"},
	{"-e wall --wakers", "profile.pb.gz"},
	{"-e wall --wakers", "timeline.trace.json"},
}

const (
	// Settling leaves out the start of a recording, which for a crowd has a first look at each thread.
	settling, crowdSettling, measuring = 3 * time.Second, 10 * time.Second, 4 * time.Second
	crowdSize                          = "100000"
)

// benchParked measures how much each mode slows a busy Go server, and what parked costs with very many green threads.
// The server takes every CPU, so the recorder's own time is part of the slowdown.
func benchParked(s *session) {
	program := s.buildGo("server", "tools/bench/testdata/server/main.go")
	slowdown := func(what, idle, flags, output string, settling time.Duration) {
		server := startServer(program, idle)
		defer server.end()
		var cost recorderCost
		var wall, cpu [2][]float64
		measure := func(side int) {
			w, c := server.timePerRequest()
			wall[side], cpu[side] = append(wall[side], w), append(cpu[side], c)
		}
		for range s.runs {
			cost = s.recordWhile(strconv.Itoa(server.Process.Pid), flags, output, settling, func() { measure(0) })
			measure(1)
		}
		printRatio(what, "µs a request", "alone", wall[0], wall[1])
		printRatio("  the server's own CPU time", "µs a request", "alone", cpu[0], cpu[1])
		fmt.Printf("    %s\n", cost)
	}
	for _, mode := range waitingModes {
		slowdown(mode.flags+" -o "+mode.output, "0", mode.flags, mode.output, settling)
	}
	slowdown("-e parked beside 100,000 idle goroutines", crowdSize, "-e parked", "profile.pb.gz", crowdSettling)
	// The other design: a probe where a goroutine parks. It would need a second where one is woken, so this is its least cost.
	slowdown("a probe on runtime.gopark beside the same", crowdSize, "-e uprobe:"+program+":runtime.gopark", "profile.pb.gz", settling)
	// With one stack in very many, what is left is the kernel's trap, which no design could avoid.
	slowdown("the same probe, taking next to no stacks", crowdSize, "-c 1000000 -e uprobe:"+program+":runtime.gopark", "profile.pb.gz", settling)

	pid, end := startReady(s.build("haskell", "ghc", "-O", "-threaded", "-outputdir", s.path("objects"), "tests/haskell/testdata/Server.hs"), crowdSize)
	defer end()
	cost := s.recordWhile(pid, "-e parked", "profile.pb.gz", crowdSettling, func() { time.Sleep(measuring) })
	fmt.Printf("  -e parked on 100,000 Haskell threads: %s\n", cost)

	pid, endPython := startReady("/usr/bin/python3", "tools/bench/testdata/tasks.py", crowdSize)
	defer endPython()
	cost = s.recordWhile(pid, "-e parked", "profile.pb.gz", 3*crowdSettling, func() { time.Sleep(measuring) })
	fmt.Printf("  -e parked on 100,000 asyncio tasks: %s\n", cost)
}

type busyServer struct {
	*exec.Cmd
	questions io.Writer
	answers   *bufio.Reader
}

func startServer(program, idle string) busyServer {
	cmd := exec.Command(program, idle)
	server := busyServer{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	must(server.answers.ReadString('\n'))
	return server
}

func (b busyServer) end() {
	_ = b.Process.Kill()
	_ = b.Wait()
}

func (b busyServer) served() (requests float64) {
	must(fmt.Fprintln(b.questions))
	must(fmt.Fscanln(b.answers, &requests))
	return requests
}

func (b busyServer) timePerRequest() (wallMicroseconds, cpuMicroseconds float64) {
	before, began, used := b.served(), time.Now(), usedBy(b.Process.Pid)
	time.Sleep(measuring)
	requests := b.served() - before
	return float64(time.Since(began).Microseconds()) / requests, float64((usedBy(b.Process.Pid) - used).Microseconds()) / requests
}

// usedBy is the CPU time of a process's threads.
func usedBy(pid int) (total time.Duration) {
	for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		total += time.Duration(numberAfter(thread, ""))
	}
	return total
}

// recorderCost leaves out the time of BPF programs, which the target pays.
type recorderCost struct {
	start     time.Duration
	share     float64
	peakBytes int64
	summary   string
}

func (c recorderCost) String() string {
	return fmt.Sprintf("the recorder takes %.2f s of CPU to start, then %.1f%% of one, and %d MB; %s", c.start.Seconds(), 100*c.share, c.peakBytes/megabyte, c.summary)
}

// recordWhile records a process, and calls a function once the recording has settled.
func (s *session) recordWhile(pid, flags, output string, settling time.Duration, measure func()) (cost recorderCost) {
	var stderr bytes.Buffer
	record := exec.Command(s.stackweave, append([]string{"record", "-p", pid, "-o", s.path(output)}, strings.Fields(flags)...)...)
	record.Stderr = &stderr
	check(record.Start())
	defer func() { _ = record.Process.Kill() }()
	directory := fmt.Sprintf("/proc/%d", record.Process.Pid)
	time.Sleep(settling)
	began := time.Now()
	cost.start = usedBy(record.Process.Pid)
	measure()
	cost.share, cost.peakBytes = float64(usedBy(record.Process.Pid)-cost.start)/float64(time.Since(began)), numberAfter(directory+"/status", "VmHWM:")<<10
	check(record.Process.Signal(syscall.SIGINT))
	if err := record.Wait(); err != nil {
		check(fmt.Errorf("%s: %w\n%s", record, err, &stderr))
	}
	cost.summary, _, _ = strings.Cut(stderr.String(), "\n")
	return cost
}
