package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

func init() { benchmarks["scale-runtimes"] = benchScaleRuntimes }

func benchScaleRuntimes(s *session) {
	printGrowth("Python workers", 500, func(workers int) footprint {
		const script = `import difflib, os, sys, time
sys.stdin.read()
for _ in range(int(sys.argv[1])):
    if not os.fork():
        while time.process_time() < 0.04: list(difflib.ndiff(difflib.__doc__.split(), os.__doc__.split()))
        time.sleep(5)
        os._exit(0)
for _ in range(int(sys.argv[1])): os.wait()`
		return s.recordBeside(exec.Command(debianPython, "-c", script, strconv.Itoa(workers)), "-F", "999", "-o", s.path("scale.pb.gz"))
	})
	printGrowth("compiled Java methods", 100_000, func(methods int) footprint {
		return s.recordBeside(s.manyMethods(methods), "-F", "4999", "-o", s.path("scale.pb.gz"))
	})
	program := s.scaleProgram()
	printGrowth("live sampled blocks", 1_000_000, func(blocks int) footprint {
		return s.recordBeside(exec.Command(program, "blocks", strconv.Itoa(blocks)), "-e", "heap", "-c", "1", "-o", s.path("scale.pb.gz"))
	})
	serverProgram := s.buildGo("server", "tools/bench/testdata/server/main.go")
	printGrowth("goroutines in a dump", 1_000_000, func(goroutines int) footprint {
		server := startServer(serverProgram, strconv.Itoa(goroutines))
		defer server.end()
		var output strings.Builder
		dump := exec.Command(s.stackweave, "dump", "-p", strconv.Itoa(server.Process.Pid))
		dump.Stdout = &output
		used := run(dump)
		head, _, _ := strings.Cut(output.String(), "\n")
		return footprint{cpu: used.cpu, peakBytes: used.peakBytes, summary: head}
	})
}

// manyMethods returns a JVM that has each of so many methods compiled, and spends a quarter of a millisecond in it.
func (s *session) manyMethods(methods int) *exec.Cmd {
	const perClass = 1000
	var source, calls strings.Builder
	for class := range methods / perClass {
		var all strings.Builder
		fmt.Fprintf(&source, "class C%d { static volatile int sink;\n", class)
		for i := range perClass {
			fmt.Fprintf(&source, "static void f%d(int n) { while (n-- > 0) sink++; }\n", i)
			fmt.Fprintf(&all, "f%d(n);", i)
		}
		fmt.Fprintf(&source, "static void all(int n) { %s } }\n", &all)
		fmt.Fprintf(&calls, "C%d.all(20000);", class)
	}
	fmt.Fprintf(&source, "public class Many { public static void main(String[] a) throws Exception { System.in.read(); %s } }\n", &calls)
	check(os.WriteFile(s.path("Many.java"), []byte(source.String()), 0o600))
	run(exec.Command("javac", s.path("Many.java")))
	return exec.Command("java", "-XX:-UsePerfData", "-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m",
		"-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,C*::*", "-cp", s.scratch, "Many")
}
