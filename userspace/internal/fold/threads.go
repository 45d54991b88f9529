// Package fold finds what a dump need not show twice: threads with the same stack, and the repeats of a recursion.
// It knows no runtime.
package fold

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Stacks numbers the distinct backtraces of one process from zero, in the order in which it meets them. Two are the
// same if they have the same PCs and end in the same way. The zero value is ready for use.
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
func Threads[T any](threads []T, describe func(*T) (backtrace *stack.Backtrace, traits string)) (groups [][]*T) {
	var stacks Stacks
	for i := range threads {
		number, isNew := stacks.Number(describe(&threads[i]))
		if isNew {
			groups = append(groups, nil)
		}
		groups[number] = append(groups[number], &threads[i])
	}
	return groups
}
