package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

func init() {
	benchmarks["dump"] = benchDump
	benchmarks["dump-large"] = benchLargeDumps
}

var reportedPause = regexp.MustCompile(`paused for ([0-9.]+) ms`)

func pauseIn(dump []byte) (milliseconds float64) {
	return must(strconv.ParseFloat(string(reportedPause.FindSubmatch(dump)[1]), 64))
}

// startReady starts a program, and returns once that has said "ready".
func startReady(program string, args ...string) (pid string, end func()) {
	cmd := exec.Command(program, args...)
	must(cmd.StdinPipe()) // which stays open, for the program to wait on
	lines := bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	for line := ""; line != "ready\n"; {
		line = must(lines.ReadString('\n'))
	}
	return strconv.Itoa(cmd.Process.Pid), func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// benchLargeDumps dumps 100,000 Haskell threads, and a stack of 8 MB that has overflowed.
func benchLargeDumps(s *session) {
	server := s.build("server", "ghc", "-O", "-threaded", "-outputdir", s.path("objects"), "tests/haskell/testdata/Server.hs")
	pid, end := startReady(server, "100000")
	defer end()
	measure := func(script string, args ...string) (printed []byte, megabytes float64) {
		var output bytes.Buffer
		cmd := exec.Command("sh", append([]string{"-c", script, s.stackweave}, args...)...)
		cmd.Stdout, cmd.Env = &output, append(cmd.Environ(), "DEBUGINFOD_URLS=")
		megabytes = float64(run(cmd).peakBytes) / megabyte
		return output.Bytes(), megabytes
	}
	for _, flags := range []string{"", "--tree", "--json", "--whole-heap"} {
		var pauses, peaks []float64
		for range s.runs {
			printed, peak := measure(`"$0" dump -p $1 $2 | { head -c 100000; cat >/dev/null; }`, pid, flags)
			peaks = append(peaks, peak)
			if flags != "--json" {
				pauses = append(pauses, pauseIn(printed))
			}
		}
		fmt.Printf("  dump %s of 100,000 Haskell threads: %.0f MB", flags, median(peaks))
		if len(pauses) > 0 {
			fmt.Printf(", paused for %.0f ms", median(pauses))
		}
		fmt.Println()
	}
	crash := s.build("crash", "gcc", "-g", "tests/dump/testdata/crash.c")
	for _, flags := range []string{"", "--args", "--tree"} {
		printed, peak := measure(`ulimit -s 8192; ulimit -c 0; "$0" dump $2 --on-crash -- "$1" overflow; [ $? = 139 ]`, crash, flags)
		fmt.Printf("  dump %s of a stack overflow: %.0f MB, %d lines\n", flags, peak, bytes.Count(printed, []byte("\n")))
	}
}

// benchDump dumps a process with 1,000 threads beside eu-stack.
func benchDump(s *session) {
	const threads = 1000
	pid, end := startReady(s.build("crowd", "gcc", "-g", "-w", "tests/dump/testdata/crowd.c"), strconv.Itoa(threads))
	defer end()
	var printed bytes.Buffer
	measure := func(program string, args ...string) float64 {
		printed.Reset()
		cmd := exec.Command(program, append(args, "-p", pid)...)
		cmd.Stdout, cmd.Env = &printed, append(cmd.Environ(), "DEBUGINFOD_URLS=")
		wall := run(cmd).wall
		if found := bytes.Count(printed.Bytes(), []byte(" work")); found != threads {
			check(fmt.Errorf("%s shows %d of %d threads", cmd, found, threads))
		}
		return 1000 * wall.Seconds()
	}
	for _, command := range []string{"dump", "dump --args --locals"} {
		var pauses []float64
		s.compare("eu-stack on 1,000 threads", "ms", command,
			func() float64 { return measure("eu-stack") },
			func() float64 {
				wall := measure(s.stackweave, strings.Fields(command)...)
				pauses = append(pauses, pauseIn(printed.Bytes()))
				return wall
			})
		fmt.Printf("  %s paused the process for %.3g ms\n", command, median(pauses))
	}
}
