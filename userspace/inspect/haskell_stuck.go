package inspect

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
)

// smallProcess bounds the memory that is copied to find stuck threads unasked, and largeProcess when asked.
const smallProcess, largeProcess = 64 << 20, 16 << 30

// copyHeap keeps all that findStuck reads: the heap, and the memory that can point into it.
func (s *space) copyHeap() {
	c := s.haskell
	if !c.runtime.CanFindStuck() {
		return
	}
	roots, heap := s.heapRoots()
	if roots == nil {
		s.note("stuck Haskell threads were not sought, since the registers of some running code are not known")
		return
	}
	size := uint64(0)
	for _, r := range slices.Concat([]haskell.Range{heap}, roots.Data, roots.Stacks) {
		size += r.End - r.Start
	}
	switch {
	case size > largeProcess:
		s.note("stuck Haskell threads were not sought, since its %d MB are too many to copy", size>>20)
		return
	case size > smallProcess && !s.options.WholeHeap:
		s.note("stuck Haskell threads were not sought: --whole-heap does that, from a copy of %d MB", size>>20)
		return
	}
	copyAll := func(ranges []haskell.Range) (copied []haskell.Range) {
		for _, r := range ranges {
			copied = append(copied, s.copyRange(r)...)
		}
		return copied
	}
	s.copyRange(heap)
	roots.Data, roots.Stacks = copyAll(roots.Data), copyAll(roots.Stacks)
	c.roots, c.heapEnd = roots, heap.End
}

// copyRange reads the pages of a range in long runs, and returns the range less the guard pages in it, which the process
// cannot read either. Whatever else fails is left for Read to report.
func (m *memory) copyRange(whole haskell.Range) (parts []haskell.Range) {
	const run = 256 * pageSize
	var data []byte
	for at := whole.Start &^ (pageSize - 1); at < whole.End; {
		if len(data) == 0 {
			data = make([]byte, min(run, (whole.End-at+pageSize-1)&^(pageSize-1)))
		}
		n, err := m.source.ReadAt(data, int64(at))
		for ; n >= pageSize; n, at, data = n-pageSize, at+pageSize, data[pageSize:] {
			m.pages[at] = (*[pageSize]byte)(data)
		}
		if errors.Is(err, unix.EFAULT) {
			parts, whole.Start = append(parts, haskell.Range{Start: whole.Start, End: at}), at+pageSize
		}
		if err != nil {
			at, data = at+pageSize, data[pageSize:]
		}
	}
	return append(parts, whole)
}

// findStuck marks the stuck threads of the snapshot, if the heap was copied.
func (s *space) findStuck() {
	c := s.haskell
	if c.roots == nil {
		return
	}
	err := c.runtime.FindStuck(haskellMemory{s}, c.heapEnd, *c.roots, c.snapshot.Threads)
	if s.process.Haskell.SoughtStuck = err == nil; err != nil {
		s.note("stuck Haskell threads were not sought, since part of its memory cannot be read")
	}
}
