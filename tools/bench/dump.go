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

func init() { benchmarks["dump"] = benchDump }

var reportedPause = regexp.MustCompile(`paused for ([0-9.]+) ms`)

// benchDump dumps a process with 1,000 threads beside eu-stack.
func benchDump(s *session) {
	const threads = 1000
	crowd := exec.Command(s.build("crowd", "gcc", "-g", "-w", "tests/dump/testdata/crowd.c"), strconv.Itoa(threads))
	input, output := must(crowd.StdinPipe()), must(crowd.StdoutPipe())
	check(crowd.Start())
	defer func() {
		_ = input.Close()
		_ = crowd.Wait()
	}()
	must(bufio.NewReader(output).ReadString('\n'))

	pid := strconv.Itoa(crowd.Process.Pid)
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
				pauses = append(pauses, must(strconv.ParseFloat(string(reportedPause.FindSubmatch(printed.Bytes())[1]), 64)))
				return wall
			})
		fmt.Printf("  %s paused the process for %.3g ms\n", command, median(pauses))
	}
}
