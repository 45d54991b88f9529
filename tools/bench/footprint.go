package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

const footprintPolling = 20 * time.Millisecond

// footprint is what one "stackweave record" cost. The time of its BPF programs is part of cpu.
type footprint struct {
	cpu, inBPF time.Duration
	peakBytes  int64
	summary    string
}

// recordBeside records a command that is not record's child, so that their times stay apart. The command waits for
// its standard input to close, and the recording ends with it unless the flags say otherwise.
func (s *session) recordBeside(workload *exec.Cmd, flags ...string) (f footprint) {
	statistics := must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME))
	defer func() { _ = statistics.Close() }()
	input := must(workload.StdinPipe())
	check(workload.Start())
	go func() { _, _ = workload.Process.Wait() }()
	var stderr bytes.Buffer
	record := exec.Command(s.stackweave, append([]string{"record", "-p", strconv.Itoa(workload.Process.Pid)}, flags...)...)
	record.Stderr = &stderr
	check(record.Start())
	done, directory := make(chan error), fmt.Sprintf("/proc/%d", record.Process.Pid)
	go func() { done <- record.Wait() }()
	var programs []string
	for {
		select {
		case err := <-done:
			if err != nil {
				check(fmt.Errorf("%s: %w\n%s", record, err, &stderr))
			}
			f.cpu = record.ProcessState.UserTime() + record.ProcessState.SystemTime() + f.inBPF
			f.summary, _, _ = strings.Cut(stderr.String(), "\n")
			return f
		case <-time.After(footprintPolling):
		}
		if programs == nil && hasPerfEvent(directory) {
			programs = samplingPrograms(directory)
			check(input.Close())
		}
		// The peak that wait reports would include that of the process which forked it.
		f.inBPF, f.peakBytes = max(f.inBPF, runTime(programs)), max(f.peakBytes, numberAfter(directory+"/status", "VmHWM:")<<10)
	}
}

func hasPerfEvent(process string) bool {
	return slices.ContainsFunc(must(filepath.Glob(process+"/fd/*")), func(path string) bool {
		target, _ := os.Readlink(path)
		return target == "anon_inode:[perf_event]"
	})
}

// numberAfter reads a field of a file in /proc. It is zero once the process has gone.
func numberAfter(path, field string) (number int64) {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), field)
	_, _ = fmt.Sscan(rest, &number)
	return number
}
