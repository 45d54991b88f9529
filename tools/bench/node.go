package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/stackweave/stackweave/userspace/collector"
)

func init() { benchmarks["walk-node"] = benchWalkNode }

// nodeChain returns a command that spins under so many JavaScript frames, of which Node's loader has the first few. The
// functions are distinct, and have been called so many times before. $NODE may name another Node.js.
func (s *session) nodeChain(depth, calls int) string {
	const framesOfLoader = 7
	var source strings.Builder
	last := depth - framesOfLoader
	for i := 1; i < last; i++ {
		fmt.Fprintf(&source, "function handleRequest%d(n) { return handleRequest%d(n) + %d; }\n", i, i+1, i)
	}
	fmt.Fprintf(&source, "function handleRequest%d(n) { while (n) n = n %% 1000 + 1; return n; }\n", last)
	fmt.Fprintf(&source, "for (let i = 0; i < %d; i++) handleRequest1(0);\nhandleRequest1(1);\n", calls)
	check(os.WriteFile(s.path("chain.js"), []byte(source.String()), 0o600))
	return cmp.Or(os.Getenv("NODE"), "node") + " " + s.path("chain.js")
}

func benchWalkNode(s *session) {
	withPointers := s.chainProgram("pointers", "-fno-omit-frame-pointer")
	for _, tier := range []struct {
		name  string
		calls int
	}{{"interpreted", 0}, {"optimised", 1e6}} {
		script := s.nodeChain(30, tier.calls)
		var ours, theirs []float64
		for range s.runs {
			workload, _ := underOurWalk(script, collector.Options{})
			// Node takes longer to start, and to get its table, than the usual warm-up allows on a busy machine.
			for samples := 0.0; samples < 2*benchFrequency; {
				_, more := workload.turn(warmUp)
				samples += more
			}
			costs := inTurns(workload, underFramePointers(withPointers+" 100"))
			ours, theirs = append(ours, costs[0].nanosecondsPerSample), append(theirs, costs[1].nanosecondsPerSample)
		}
		printRatio("kernel time per sample, 30 "+tier.name+" JavaScript frames and the C++ around them", "ns", "100 frame pointers", ours, theirs)
	}
}
