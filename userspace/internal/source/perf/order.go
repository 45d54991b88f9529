package perf

import (
	"cmp"
	"slices"
	"sort"
)

// sorter puts the records of all CPUs in order of time.
type sorter struct{ waiting []record }

func (s *sorter) add(r record) { s.waiting = append(s.waiting, r) }

// until removes and returns the records up to a time, which must be from before the rings were last drained. Whatever
// led to such a record, like the fork or mmap before a sample, was in its ring by then. That is not so for later ones.
func (s *sorter) until(time uint64) []record {
	slices.SortStableFunc(s.waiting, func(a, b record) int { return cmp.Compare(a.time, b.time) })
	count := sort.Search(len(s.waiting), func(i int) bool { return s.waiting[i].time > time })
	ready := s.waiting[:count:count]
	s.waiting = slices.Clone(s.waiting[count:])
	return ready
}
