package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/stackweave/stackweave/userspace/collector"
)

func init() { benchmarks["walk-java"] = benchWalkJava }

// javaChain returns the arguments for a JVM that spins under so many distinct methods. It first runs them often
// enough to have them compiled, and each has a frame of its own.
func (s *session) javaChain(depth int) string {
	var source strings.Builder
	source.WriteString("public class Chain {\nstatic volatile long sink;\n")
	for i := 1; i < depth-1; i++ {
		fmt.Fprintf(&source, "static long f%d(long n) { return f%d(n) + %[1]d; }\n", i, i+1)
	}
	fmt.Fprintf(&source, "static long f%d(long n) { while (n-- > 0) sink++; return n; }\n", depth-1)
	source.WriteString("public static void main(String[] args) { for (long i = 0;; i++) f1(i < 20000 ? 1 : 1000000); }\n}\n")
	check(os.WriteFile(s.path("Chain.java"), []byte(source.String()), 0o600))
	run(exec.Command("javac", s.path("Chain.java")))
	return "-XX:-UsePerfData -XX:CompileCommand=quiet '-XX:CompileCommand=dontinline,Chain::*' -cp " + s.scratch + " Chain"
}

// benchWalkJava measures the JDK that comes first in PATH.
func benchWalkJava(s *session) {
	arguments, withPointers := s.javaChain(30), s.chainProgram("pointers", "-fno-omit-frame-pointer")
	for _, mode := range [][2]string{{"compiled", "-Xmixed"}, {"interpreted", "-Xint"}} {
		var ours, theirs []float64
		var costs []kernelCost
		for range s.runs {
			workload, _ := underOurWalk("java "+mode[1]+" "+arguments, collector.Options{})
			costs = inTurns(workload, underFramePointers(withPointers+" 100"))
			ours, theirs = append(ours, costs[0].nanosecondsPerSample), append(theirs, costs[1].nanosecondsPerSample)
		}
		printRatio("kernel time per sample, 30 "+mode[0]+" Java frames and the C around them", "ns", "100 frame pointers", ours, theirs)
		fmt.Printf("    %.0f frames a sample, %.2f%% finished in the kernel\n", costs[0].framesPerSample, 100*costs[0].shareInKernel)
	}
}
