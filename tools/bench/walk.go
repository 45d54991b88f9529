package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/stackweave/stackweave/userspace/collector"
)

func init() {
	benchmarks["walk"] = benchWalk
	benchmarks["walk-clang"] = benchWalkClang
}

// chainProgram builds a program that spins at the end of a chain of distinct functions, with frames of 16 to 64 bytes.
// Its argument is the depth of its stack.
func (s *session) chainProgram(name, framePointerFlag string) string {
	const functions, framesOfLibc = 128, 5
	var source strings.Builder
	source.WriteString("#include <stdlib.h>\nvolatile long sink;\nint f0(int);\n")
	source.WriteString("__attribute__((noinline)) int spin(void) { volatile long n = 1; while (n) n++; return sink; }\n")
	for i := functions - 1; i >= 0; i-- {
		fmt.Fprintf(&source, "__attribute__((noinline)) int f%d(int n) { volatile char a[%d]; a[0] = n; return (n ? f%d(n - 1) : spin()) + a[0] + %d; }\n",
			i, 1+i%4*16, (i+1)%functions, i)
	}
	fmt.Fprintf(&source, "int main(int argc, char **argv) { return f0(atoi(argv[1]) - %d) + 1; }\n", framesOfLibc+1)
	check(os.WriteFile(s.path("chain.c"), []byte(source.String()), 0o600))
	return s.build(name, "gcc", "-O2", framePointerFlag, s.path("chain.c"))
}

func benchWalk(s *session) {
	plain, withPointers := s.chainProgram("plain", "-fomit-frame-pointer"), s.chainProgram("pointers", "-fno-omit-frame-pointer")
	for _, depth := range []int{32, 100, 1000} {
		peer, inKernel := "bpf_get_stack", 1.0
		if depth > kernelStackLimit {
			peer = fmt.Sprintf("bpf_get_stack, which stops at %d frames,", kernelStackLimit)
		}
		var ours, theirs []float64
		for range s.runs {
			workload, _ := underOurWalk(fmt.Sprint(plain, " ", depth), collector.Options{})
			costs := inTurns(workload, underFramePointers(fmt.Sprint(withPointers, " ", depth)))
			ours, theirs = append(ours, costs[0].nanosecondsPerSample), append(theirs, costs[1].nanosecondsPerSample)
			inKernel = min(inKernel, costs[0].shareInKernel)
		}
		printRatio(fmt.Sprintf("kernel time per sample, %d frames", depth), "ns", peer, ours, theirs)
		fmt.Printf("    finished in the kernel: at least %.2f%%\n", 100*inKernel)
	}
}

// compileScript returns a command that has a compiler at work for about a second.
func (s *session) compileScript(compiler string) string {
	const source = `#include <map>
#include <regex>
#include <string>
int count(const std::string &text, std::map<std::string, int> &seen) { return seen[text] += std::regex_match(text, std::regex("a+b")); }
`
	check(os.WriteFile(s.path("work.cc"), []byte(source), 0o600))
	return fmt.Sprintf("%s -O2 -c %s -o /dev/null", compiler, s.path("work.cc"))
}

func benchWalkClang(s *session) {
	s.compareWithFramePointers("clang-16", s.compileScript("clang-16"), collector.Options{})
}

// compareWithFramePointers sets our time per frame of a real program beside the frame-pointer walk's, at its depth.
func (s *session) compareWithFramePointers(name, script string, options collector.Options) {
	withPointers := s.chainProgram("pointers", "-fno-omit-frame-pointer")
	var ours, theirs []float64
	var costs []kernelCost
	for range s.runs {
		workload, depth := underOurWalk(script, options)
		costs = inTurns(workload, underFramePointers(fmt.Sprint(withPointers, " ", max(8, int(depth)))))
		ours, theirs = append(ours, costs[0].nanosecondsPerFrame()), append(theirs, costs[1].nanosecondsPerFrame())
	}
	printRatio("kernel time per frame of "+name, "ns", "frame pointers at the same depth", ours, theirs)
	fmt.Printf("    %.0f frames a sample, %.2f%% finished in the kernel\n", costs[0].framesPerSample, 100*costs[0].shareInKernel)
}
