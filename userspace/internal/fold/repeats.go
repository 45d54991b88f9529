package fold

import (
	"hash/maphash"
	"sort"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxPeriod is the longest cycle that is sought. Each length up to it is tried at each item.
	maxPeriod = 256
	// A recursion is folded only if that hides at least this many items and rounds.
	minHidden, minRounds = 20, 2
)

// Repeat is the middle of a recursion: the items from Start up to End repeat the Period items before Start, Times
// times over. One more round follows them, so that both ends of the recursion stay in view.
type Repeat struct{ Start, End, Period, Times int }

// Repeats returns the repeats in a sequence, in order.
func Repeats[K comparable](items []K) (repeats []Repeat) {
	for at := 0; at < len(items); {
		period, rounds := longestCycle(items[at:])
		if times := rounds - 2; times >= minRounds && times*period >= minHidden {
			repeats = append(repeats, Repeat{at + period, at + period + times*period, period, times})
			at += rounds * period
		} else {
			at++
		}
	}
	return repeats
}

// longestCycle returns the cycle whose whole rounds cover most of the start of items, the shortest of equals.
func longestCycle[K comparable](items []K) (period, rounds int) {
	for p := 1; p <= min(maxPeriod, len(items)/2); p++ {
		// A multiple of a cycle, within its run, ends where that does.
		if items[p] != items[0] || period > 0 && p%period == 0 && p < period*rounds {
			continue
		}
		end := p
		for end < len(items) && items[end] == items[end-p] {
			end++
		}
		if n := end / p; n >= minRounds+2 && n*p > period*rounds {
			period, rounds = p, n
		}
	}
	return period, rounds
}

// Frames returns the repeats of a backtrace, as indexes of its frames. It looks through those that link two pieces of
// one stack, which fall anywhere in a cycle: a Repeat hides them, and its Period does not count them.
func Frames(frames []stack.Frame, isLink func(*stack.Frame) bool) []Repeat {
	if len(frames) < minHidden {
		return nil
	}
	identities, indexes := make([]uint64, 0, len(frames)), make([]int32, 0, len(frames))
	for i := range frames {
		if !isLink(&frames[i]) {
			identities, indexes = append(identities, identityOf(&frames[i])), append(indexes, int32(i))
		}
	}
	repeats := Repeats(identities)
	for i := range repeats {
		r := &repeats[i]
		r.Start, r.End = int(indexes[r.Start]), int(indexes[r.End])
	}
	return repeats
}

// Hidden returns a test for the items that lie so deep in a repeat that no view shows them, from whichever end it folds.
func Hidden(repeats []Repeat) func(index int) bool {
	return func(index int) bool {
		i := sort.Search(len(repeats), func(i int) bool { return index < repeats[i].End-maxPeriod })
		return i < len(repeats) && index >= repeats[i].Start+maxPeriod
	}
}

var seed = maphash.MakeSeed()

// identityOf is a frame's PC, but for a script frame, which shares that with all the others of its run.
func identityOf(frame *stack.Frame) uint64 {
	switch {
	case frame.Runtime == "" || frame.Location == nil:
		return frame.PC
	case len(frame.Location.Lines) == 0:
		return frame.Location.Address
	}
	// Two functions can have the same one inlined in them, so every line counts.
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, line := range frame.Location.Lines {
		maphash.WriteComparable(&hash, line)
	}
	return hash.Sum64()
}
