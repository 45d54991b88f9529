package fold

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestRepeats(t *testing.T) {
	times := strings.Repeat
	for text, want := range map[string][]Repeat{
		"":                                     nil,
		times("a", 21):                         nil,
		"x" + times("a", 22) + "y":             {{2, 22, 1, 20}},
		times("abc", 100) + "ab":               {{3, 297, 3, 98}},
		times(times("a", 30)+"b", 10):          {{31, 279, 31, 8}},
		times("a", 30) + "x" + times("bc", 30): {{1, 29, 1, 28}, {33, 89, 2, 28}},
	} {
		if got := Repeats([]byte(text)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

// What is shown, with each repeat written out as its line says, must be the whole sequence.
func TestRepeatsLoseNothing(t *testing.T) {
	random, hidden := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		var items, unfolded []int
		for range random.IntN(6) {
			cycle := make([]int, 1+random.IntN(12))
			for i := range cycle {
				cycle[i] = random.IntN(3)
			}
			items = append(items, slices.Repeat(cycle, random.IntN(40))...)
		}
		at := 0
		for _, r := range Repeats(items) {
			unfolded = append(unfolded, items[at:r.Start]...)
			unfolded = append(unfolded, slices.Repeat(items[r.Start-r.Period:r.Start], r.Times)...)
			at, hidden = r.End, hidden+r.End-r.Start
		}
		if unfolded = append(unfolded, items[at:]...); !slices.Equal(unfolded, items) {
			t.Fatalf("%v came back as %v", items, unfolded)
		}
	}
	if hidden < 50000 {
		t.Errorf("only %d items were folded", hidden)
	}
}

func TestThreads(t *testing.T) {
	type thread struct {
		stack.Backtrace
		wait string
	}
	at := func(sp uint64, pcs ...uint64) (b stack.Backtrace) {
		for _, pc := range pcs {
			b.Frames = append(b.Frames, stack.Frame{PC: pc, SP: sp})
		}
		return b
	}
	cut := at(0, 1, 2)
	cut.Incomplete = stack.TooDeep
	threads := []thread{{at(8, 1, 2), "read"}, {at(16, 1), "read"}, {at(24, 1, 2), "read"}, {at(32, 1, 2), "write"}, {cut, "read"}}
	got := Threads(threads, func(t *thread) (*stack.Backtrace, string) { return &t.Backtrace, t.wait })
	want := [][]*thread{{&threads[0], &threads[2]}, {&threads[1]}, {&threads[3]}, {&threads[4]}}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFunctionsThatInlineTheSameOneDiffer(t *testing.T) {
	parkedIn := func(function string) stack.Backtrace {
		lines := []stack.Line{{Function: "LockSupport.park", Line: 211}, {Function: function}}
		return stack.Backtrace{Frames: []stack.Frame{{Runtime: "hotspot", Location: &stack.Location{Lines: lines}}}}
	}
	threads := []stack.Backtrace{parkedIn("Reader.run"), parkedIn("Writer.run"), parkedIn("Reader.run")}
	got := Threads(threads, func(b *stack.Backtrace) (*stack.Backtrace, string) { return b, "" })
	if want := [][]*stack.Backtrace{{&threads[0], &threads[2]}, {&threads[1]}}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}
