package runtimes

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

// loopAtOne is an interpreter whose loop is at offset 1.
type loopAtOne struct{ Interpreter }

func (loopAtOne) IsLoop(offset uint64) bool { return offset == 1 }

// woven takes a letter for each native frame, leaf first: L is the loop, i the rest of the interpreter, c other code
// and - a gap. Frame n has the addresses from 100(n+1) on. The result has a digit for each run.
func woven(frames string, complete bool, anchors ...uint64) string {
	return wovenBy(loopAtOne{}, frames, complete, anchors...)
}

// paired enters its loop again from offset 2, which has the letter r.
type paired struct{ loopAtOne }

func (paired) Resumes(offset uint64) bool { return offset == 2 }

func wovenBy(build Interpreter, frames string, complete bool, anchors ...uint64) string {
	natives, runs := make([]Native, len(frames)), make([]source.Run, len(anchors))
	for i, letter := range frames {
		natives[i] = Native{SP: uint32(100 * (i + 1)), InRuntime: strings.ContainsRune("Lir", letter), Elided: letter == '-'}
		natives[i].Offset = uint32(strings.IndexRune("Lr", letter) + 1)
	}
	for i, anchor := range anchors {
		runs[i].Anchor = anchor
	}
	return string(Weave([]byte(frames), Place(runs, natives, complete, build), func(woven []byte, run int) []byte {
		return fmt.Append(woven, run)
	}))
}

func TestRunsStandWhereTheirLoopsStood(t *testing.T) {
	for name, c := range map[string][2]string{
		"anchored":                          {woven("cLiciLc", true, 250, 650), "c0ici1c"},
		"a loop that has yet to link":       {woven("LiLc", true, 350), "Li0c"},
		"a stack that ends early":           {woven("cLc", false, 250, 1<<20), "c0c1"},
		"a run that broke off":              {woven("LcLc", true, 150, 0), "0c1c"},
		"counted":                           {woven("cLiLc", true, 0, 0), "c0i1c"},
		"counted, with a loop to link":      {woven("LiLiLc", true, 0, 0), "Li0i1c"},
		"counted, on another chain's loop":  {woven("LcLiLiLc", true, 0), "0cLiLiLc"},
		"paired, with a loop entered again": {wovenBy(paired{}, "LrLcLc", true, 0, 0), "Lr0c1c"},
		"paired, between two callbacks":     {wovenBy(paired{}, "ciLc", true, 0, 0), "ci1c"},
		"paired, on a thread with no loop":  {wovenBy(paired{}, "cc", true, 0, 0), "cc"},
		"counted, across a gap":             {woven("Li-iLc", true, 0, 0, 0, 0), "0i12-i3c"},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %s, want %s", name, c[0], c[1])
		}
	}
}

func TestNoRunIsLostOrReordered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frames := rapid.StringMatching(`[Lic]{0,6}-?[Lic]{0,6}`).Draw(t, "frames")
		anchors := rapid.SliceOfN(rapid.OneOf(rapid.Just(uint64(0)), rapid.Uint64Range(0, 1500)), 0, 9).Draw(t, "anchors")
		next := 0
		for _, letter := range woven(frames, rapid.Bool().Draw(t, "complete"), anchors...) {
			if letter >= '0' && letter <= '9' {
				if next++; int(letter-'0') != next-1 {
					t.Fatalf("run %c is out of order", letter)
				}
			}
		}
		if next != len(anchors) {
			t.Fatalf("%d of %d runs are left", next, len(anchors))
		}
	})
}
