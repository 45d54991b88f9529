package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/stackweave/stackweave/userspace/collector"
)

func init() {
	benchmarks["haskell"] = benchHaskell
	benchmarks["walk-pandoc"] = benchWalkPandoc
}

// With plumbing shown, a profile holds every frame that was walked.
var everyHaskellFrame = collector.Options{Haskell: collector.HaskellOptions{Plumbing: true}}

// haskellChain builds the like of chainProgram, with frames of 16 to 40 bytes. It does not allocate, so never collects.
func (s *session) haskellChain() string {
	const functions, framesOfRuntime = 128, 12
	var source strings.Builder
	source.WriteString("module Main where\nimport System.Environment\n")
	source.WriteString("spin :: Int -> Int\nspin n = if n == 0 then n else spin (n + 1)\n{-# NOINLINE spin #-}\n")
	for i := range functions {
		live := strings.Join([]string{"n", "a", "b", "c"}[:1+i%4], " + ")
		fmt.Fprintf(&source, "f%[1]d :: Int -> Int -> Int -> Int -> Int\n{-# NOINLINE f%[1]d #-}\n", i)
		fmt.Fprintf(&source, "f%d n a b c = if n == 0 then spin (a + b + c) else (f%d (n - 1) b c a + %s) * 3\n", i, (i+1)%functions, live)
	}
	fmt.Fprintf(&source, "main = getArgs >>= \\[depth] -> print (f0 (read depth - %d) 1 2 3)\n", framesOfRuntime)
	check(os.WriteFile(s.path("Chain.hs"), []byte(source.String()), 0o600))
	return s.build("haskell", "ghc", "-O", s.path("Chain.hs"))
}

func benchHaskell(s *session) {
	haskell, native := s.haskellChain(), s.chainProgram("native", "-fomit-frame-pointer")
	for _, depth := range []int{100, 1000} {
		s.compare(fmt.Sprintf("kernel time per Haskell frame, %d frames", depth), "ns", "native frame",
			func() float64 {
				return kernelTime(fmt.Sprint(haskell, " ", depth), everyHaskellFrame).nanosecondsPerFrame()
			},
			func() float64 {
				return kernelTime(fmt.Sprint(native, " ", depth), collector.Options{}).nanosecondsPerFrame()
			})
	}
}

func benchWalkPandoc(s *session) {
	const section = "## Part %[1]d\n\nA *lazy* list is **built** as it is [used](#part-%[1]d).\n\n- head\n- tail\n\n```c\nint n = %[1]d;\n```\n\n"
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, section, i)
	}
	check(os.WriteFile(s.path("book.md"), []byte(text.String()), 0o600))
	s.compareWithFramePointers("pandoc", "pandoc --to html -o /dev/null "+s.path("book.md"), everyHaskellFrame)
}
