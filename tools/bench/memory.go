package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/collector"
)

// The peers that probe every call get fewer rounds, since each takes many times as long.
const allocationRounds, probedRounds = 2_000_000, 200_000

func init() { benchmarks["memory"] = benchMemory }

func benchMemory(s *session) {
	const trialWork, roundNanoseconds = 500, 1000
	program := s.build("allocations", "gcc", "-O2", "-fno-optimize-sibling-calls", "tools/bench/testdata/allocations.c")
	command := func(rounds, work int, before ...string) *exec.Cmd {
		words := append(before, program, strconv.Itoa(rounds), strconv.Itoa(work))
		return exec.Command(words[0], words[1:]...)
	}
	// A trial finds how much other work makes a round take roundNanoseconds.
	work := int(trialWork * roundNanoseconds / timeRound(command(probedRounds, trialWork), nil))
	alone := func() float64 { return timeRound(command(allocationRounds, work), nil) }
	const what = "time per allocation, at about a million a second, under "
	s.compare(what+"record -e alloc,heap", "ns", "alone", func() float64 {
		return timeRound(command(allocationRounds, work, s.stackweave, "record", "-e", "alloc,heap", "-o", s.path("memory.pb.gz"), "--"), nil)
	}, alone)
	s.compare(what+"heaptrack", "ns", "alone", func() float64 {
		return timeRound(command(allocationRounds, work, "heaptrack", "-o", s.path("heaptrack")), nil)
	}, alone)
	s.compare(what+"record -e alloc,heap -p", "ns", "alone", func() float64 {
		return timeRound(command(probedRounds, work), func(pid int) func() {
			c := must(collector.Start(collector.Options{PIDs: []int{pid}, Events: []string{"alloc,heap"}}))
			return func() { check(c.Close()) }
		})
	}, alone)
	s.compare(what+"memleak -p", "ns", "alone", func() float64 { return timeRound(command(probedRounds, work), attachMemleak) }, alone)
}

var roundLine = regexp.MustCompile(`round: (\S+)`)

// timeRound returns the program's own account of its time. attach may be nil, and returns what detaches.
func timeRound(cmd *exec.Cmd, attach func(pid int) func()) float64 {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	input := must(cmd.StdinPipe())
	defer func() { _ = input.Close() }()
	check(cmd.Start())
	if attach != nil {
		awaitSystemCall(cmd.Process.Pid, "0 0x0 ") // read of standard input
		defer attach(cmd.Process.Pid)()
	}
	check(input.Close())
	err := cmd.Wait()
	found := roundLine.FindStringSubmatch(output.String())
	if err != nil || found == nil {
		check(fmt.Errorf("%s: %v\n%s", cmd, err, &output))
	}
	return must(strconv.ParseFloat(found[1], 64))
}

// attachMemleak takes it from Debian 13, since the libbpf-tools of Debian 12 has none.
func attachMemleak(pid int) func() {
	suite := func(args ...string) *exec.Cmd {
		cmd := exec.Command("tools/other-suite", args...)
		cmd.Env = append(os.Environ(), "STACKWEAVE_CACHE="+cache("memleak"))
		return cmd
	}
	run(suite("unpack", "trixie", "libbpf-tools"))
	// It sees the other suite's libc, and cuts a path at 32 bytes.
	libc := must(os.Open("/usr/lib/x86_64-linux-gnu/libc.so.6"))
	defer func() { _ = libc.Close() }()
	memleak := suite("run", "trixie", "/usr/sbin/memleak-libbpf", "-p", strconv.Itoa(pid), "-O", "/proc/self/fd/3", "1000")
	memleak.ExtraFiles = []*os.File{libc}
	check(memleak.Start())
	stop := func() { _, _ = memleak.Process.Kill(), memleak.Wait() }
	if !awaitSystemCall(memleak.Process.Pid, "230 ") { // clock_nanosleep, until its first report
		stop()
		check(fmt.Errorf("%s did not attach", memleak))
	}
	return stop
}

// awaitSystemCall reports whether a process came to wait in one, as /proc shows it, within a minute.
func awaitSystemCall(pid int, prefix string) bool {
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
		if call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid)); strings.HasPrefix(string(call), prefix) {
			return true
		}
	}
	return false
}
