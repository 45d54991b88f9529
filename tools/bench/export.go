package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
)

func init() { benchmarks["export"] = benchExport }

// benchExport shows how reading a profile and writing five formats grows with its stacks, and holds report against pprof.
func benchExport(s *session) {
	const few, many = 100_000, 1_000_000
	// A child's peak starts at its parent's, which other benchmarks have raised.
	debug.FreeOSMemory()
	check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	small, large := s.manyStacks(few), s.manyStacks(many)
	convert := func(profile string) *exec.Cmd {
		args := []string{"report", profile}
		for _, ending := range []string{"html", "svg", "folded", "pb.gz", "speedscope.json"} {
			args = append(args, "-o", s.path("out."+ending))
		}
		return exec.Command(s.stackweave, args...)
	}
	pprof := strings.TrimSpace(string(must(exec.Command("go", "tool", "-n", "pprof").Output())))
	var largeCost, smallCost, ours, theirs costPerStack
	largeCost.add(run(convert(large)), many) // once, as it takes long
	smallCost.add(run(convert(small)), few)
	for range min(s.runs, 3) {
		ours.add(run(exec.Command(s.stackweave, "report", small)), few)
		theirs.add(run(exec.Command(pprof, "-top", "-symbolize=none", small)), few)
	}
	largeCost.print("pprof to all five formats, a million stacks", "100,000 stacks", smallCost)
	ours.print("top functions of 100,000 stacks", "pprof -top", theirs)
}

type costPerStack struct{ microseconds, bytes []float64 }

func (c *costPerStack) add(u usage, stacks float64) {
	c.microseconds = append(c.microseconds, float64(u.cpu.Microseconds())/stacks)
	c.bytes = append(c.bytes, float64(u.peakBytes)/stacks)
}

func (c costPerStack) print(what, peer string, theirs costPerStack) {
	printRatio(what+", CPU", "µs a stack", peer, c.microseconds, theirs.microseconds)
	printRatio(what+", peak memory", "bytes a stack", peer, c.bytes, theirs.bytes)
}

// manyStacks writes a pprof file of distinct stacks of 16 frames. Each of 20,000 functions calls up to four others.
func (s *session) manyStacks(count int) string {
	const depth, functions = 16, 20_000
	folded, profile := s.path("stacks.folded"), s.path(fmt.Sprintf("stacks%d.pb.gz", count))
	file := must(os.Create(folded))
	out := bufio.NewWriter(file)
	var names [functions]string
	for i := range names {
		names[i] = fmt.Sprintf(";shop::part%d", i)
	}
	for i := range count {
		// An odd factor scatters the numbers and keeps them distinct. Each two bits choose a callee.
		line, function, choices := []byte("shop"), 0, uint32(i)*2654435761
		for range depth {
			function, choices = (4*function+1+int(choices&3))%functions, choices>>2
			line = append(line, names[function]...)
		}
		must(out.Write(fmt.Appendf(line, " %d\n", 1+i%9)))
	}
	check(out.Flush())
	check(file.Close())
	run(exec.Command(s.stackweave, "report", folded, "-o", profile))
	return profile
}
