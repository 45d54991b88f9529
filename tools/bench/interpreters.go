package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/stackweave/stackweave/userspace/collector"
)

func init() {
	benchmarks["walk-php"] = func(s *session) {
		s.compareScript("PHP", "php "+s.scriptChain("chain.php", "<?php\n", "function handle_%d($a) { return handle_%d($a + 1) + 1; }\n",
			"function handle_29($a) { while ($a) $a = $a % 1000 + 1; }\nfgets(STDIN);\nhandle_1(1);\n"))
	}
	benchmarks["walk-perl"] = func(s *session) {
		s.compareScript("Perl", "perl "+s.scriptChain("chain.pl", "", "sub handle_%d { handle_%d($_[0] + 1) + 1 }\n",
			"sub handle_29 { my $n = 1; $n = $n % 1000 + 1 while $n }\n<STDIN>;\nhandle_1(1);\n"))
	}
}

// scriptChain writes a script in which 28 functions each call the next, and returns its path.
func (s *session) scriptChain(name, head, link, tail string) string {
	var links strings.Builder
	for i := 1; i < 29; i++ {
		fmt.Fprintf(&links, link, i, i+1)
	}
	check(os.WriteFile(s.path(name), []byte(head+links.String()+tail), 0o600))
	return s.path(name)
}

// compareScript takes a command that spins under 30 frames of a language, once its standard input is closed.
func (s *session) compareScript(language, script string) {
	withPointers := s.chainProgram("pointers", "-fno-omit-frame-pointer")
	var ours, theirs []float64
	for range s.runs {
		workload, _ := underOurWalk(script, collector.Options{})
		costs := inTurns(workload, underFramePointers(withPointers+" 100"))
		ours, theirs = append(ours, costs[0].nanosecondsPerSample), append(theirs, costs[1].nanosecondsPerSample)
	}
	printRatio("kernel time per sample, 30 "+language+" frames and the C around them", "ns", "100 frame pointers", ours, theirs)
}
