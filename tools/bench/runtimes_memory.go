package main

import (
	"fmt"
	"os/exec"
	"slices"
)

func init() { benchmarks["alloc-runtimes"] = benchRuntimeAllocators }

// benchRuntimeAllocators times programs that do nothing but allocate, which is the worst case.
func benchRuntimeAllocators(s *session) {
	const goSource = "tests/golang/testdata/memory/"
	run(exec.Command("javac", "-d", s.scratch, "tests/hotspot/testdata/Allocate.java"))
	for _, program := range []struct {
		name    string
		command []string
	}{
		{"Go with its profiler", []string{s.buildGo("profiled", goSource+"main.go", goSource+"profiled.go")}},
		{"Go without", []string{s.buildGo("unprofiled", goSource+"main.go")}},
		{"Haskell", []string{s.build("allocate", "ghc", "-O", "-outputdir", s.scratch, "tests/haskell/testdata/Allocate.hs"), "1", "20000", "100"}},
		{"Java", []string{"java", "-cp", s.scratch, "shop.Allocate"}},
	} {
		// The program's own CPU time has the probes in it, and not the start of the recording.
		timed := slices.Concat([]string{"bash", "-c", `TIMEFORMAT='%U %S'; { time "$@" >/dev/null; } 2>&1`, "bash"}, program.command)
		s.compare("alloc, "+program.name, "s of CPU", "alone",
			func() float64 {
				return statedSeconds(slices.Concat([]string{s.stackweave, "record", "-e", "alloc", "-o", s.path("alloc.pb.gz"), "--"}, timed))
			},
			func() float64 { return statedSeconds(timed) })
	}
}

func statedSeconds(command []string) float64 {
	var user, system float64
	must(fmt.Sscan(string(must(exec.Command(command[0], command[1:]...).Output())), &user, &system))
	return user + system
}
