// Package fold finds what a dump need not show twice: threads with the same stack, and the repeats of a recursion.
// It knows no runtime.
package fold

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Stacks numbers the distinct backtraces of one process from zero, in the order in which it meets them. Two are the
// same if they have the same frames, by identityOf, and end in the same way. The zero value is ready for use.
type Stacks struct {
	numbers map[string]int
	key     []byte
}

// Number returns the number of a backtrace, which it does not keep. Those with different traits get different numbers.
func (s *Stacks) Number(backtrace *stack.Backtrace, traits string) (number int, isNew bool) {
	s.key = binary.AppendUvarint(s.key[:0], uint64(len(backtrace.Frames)))
	for i := range backtrace.Frames {
		s.key = binary.AppendUvarint(s.key, identityOf(&backtrace.Frames[i]))
	}
	s.key = append(append(append(s.key, backtrace.Incomplete...), 0), traits...)
	number, known := s.numbers[string(s.key)]
	if !known {
		if s.numbers == nil {
			s.numbers = map[string]int{}
		}
		number = len(s.numbers)
		s.numbers[string(s.key)] = number
	}
	return number, !known
}

// Threads groups the threads that have the same stack and the same traits, such as what they wait in. Groups are in
// the order of their first threads.
func Threads[T any, K comparable](threads []T, describe func(*T) (backtrace *stack.Backtrace, traits K)) (groups [][]*T) {
	type key struct {
		stack  int
		traits K
	}
	var stacks Stacks
	var before *stack.Backtrace
	var last key
	numbers, groupOf := map[key]int32{}, make([]int32, len(threads))
	var sizes []int
	for i := range threads {
		backtrace, traits := describe(&threads[i])
		if i > 0 && traits == last.traits && sharesFrames(backtrace, before) {
			groupOf[i] = groupOf[i-1]
		} else {
			before, last.traits = backtrace, traits
			last.stack, _ = stacks.Number(backtrace, "")
			if _, known := numbers[last]; !known {
				numbers[last], sizes = int32(len(sizes)), append(sizes, 0)
			}
			groupOf[i] = numbers[last]
		}
		sizes[groupOf[i]]++
	}
	for _, size := range sizes {
		groups = append(groups, make([]*T, 0, size))
	}
	for i, group := range groupOf {
		groups[group] = append(groups[group], &threads[i])
	}
	return groups
}

func sharesFrames(a, b *stack.Backtrace) bool {
	return len(a.Frames) > 0 && len(a.Frames) == len(b.Frames) && &a.Frames[0] == &b.Frames[0] && a.Incomplete == b.Incomplete
}
