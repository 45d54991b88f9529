package inspect

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/capture"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/stack"
)

// heapRoots returns all that can point into the heap, and the extent of the heap. The roots are nil if any is not known.
func (s *space) heapRoots() (roots *haskell.Roots, heap haskell.Range) {
	roots, heap = &haskell.Roots{}, haskell.Range{Start: haskell.HeapStart, End: haskell.HeapStart}
	var blocks []haskell.Range
	for i := range s.captured {
		t := &s.captured[i]
		if t.Unstopped {
			return nil, heap
		}
		roots.Registers = appendRegisters(roots.Registers, &t.Registers)
		if t.State == 'R' {
			roots.Building = appendRegisters(roots.Building, &t.Registers)
		}
		sp, _ := t.Registers.Get(stack.RSP)
		m := proc.Find(s.mappings, sp)
		if m == nil {
			return nil, heap
		}
		// Below the top of a stack lie the words that the collector left there, which lead to every thread.
		used := haskell.Range{Start: max(sp-redZone, m.Start), End: m.End}
		if block := s.stackOf(t, m); sp >= block.Start && sp < block.End {
			blocks, used.End = append(blocks, block), min(block.End, m.End)
		}
		roots.Stacks = append(roots.Stacks, used)
	}
	if !s.addRunning(roots) {
		return nil, heap
	}
	slices.SortFunc(blocks, func(a, b haskell.Range) int { return cmp.Compare(a.Start, b.Start) })
	hasCode := map[fileKey]bool{}
	for i := range s.mappings {
		if m := &s.mappings[i]; m.Executable {
			hasCode[keyOf(m)] = true
		}
	}
	for i := range s.mappings {
		switch m := &s.mappings[i]; {
		case !m.Writable:
		case haskell.InHeap(m.Start):
			heap.End = m.End
		case !m.IsFile() || hasCode[keyOf(m)]: // the collector knows of no pointer in a file of data
			roots.Data = appendOutside(roots.Data, haskell.Range{Start: m.Start, End: m.End}, blocks)
		}
	}
	return roots, heap
}

// stackOf returns the memory that was set aside for a thread's stack, or an empty range. A mapping does not tell, as the
// kernel joins neighbours. But the C library keeps its start and size at the thread pointer, which lies at its end.
func (s *space) stackOf(t *capture.Thread, m *proc.Mapping) haskell.Range {
	if m.Path == "[stack]" {
		return haskell.Range{Start: m.Start, End: m.End}
	}
	const descriptorSize, nearEnd = 2048, 2 * pageSize
	var pair [2 * wordSize]byte
	pointer := t.Registers.FSBase
	for at := pointer; at < pointer+descriptorSize && s.Read(at, pair[:]) == nil; at += wordSize {
		start, size := binary.LittleEndian.Uint64(pair[:]), binary.LittleEndian.Uint64(pair[wordSize:])
		if end := start + size; start != 0 && start%pageSize == 0 && start < pointer && end-pointer < nearEnd {
			return haskell.Range{Start: start, End: end}
		}
	}
	return haskell.Range{}
}

// appendOutside appends the parts of a range that lie outside the blocks, which are in order.
func appendOutside(ranges []haskell.Range, whole haskell.Range, blocks []haskell.Range) []haskell.Range {
	for _, block := range blocks {
		if block.End > whole.Start && block.Start < whole.End {
			if block.Start > whole.Start {
				ranges = append(ranges, haskell.Range{Start: whole.Start, End: block.Start})
			}
			whole.Start = min(block.End, whole.End)
		}
	}
	return append(ranges, whole)
}

// addRunning adds the registers of running Haskell code, and reports whether all such code was found.
func (s *space) addRunning(roots *haskell.Roots) bool {
	allWalked := s.allWalked()
	for _, thread := range s.haskell.snapshot.Threads {
		switch hosted := s.haskell.hosted[thread.Thread]; {
		case !thread.Current:
		case hosted != nil:
			host := slices.IndexFunc(s.captured, func(t capture.Thread) bool { return t.ID == hosted.OSThread })
			roots.Building = appendRegisters(appendRegisters(roots.Building, &s.captured[host].Registers), &hosted.Frames[0].Registers)
		case !allWalked:
			return false
		}
	}
	return true
}

func appendRegisters(values []uint64, registers *stack.Registers) []uint64 {
	for register := range stack.RIP {
		value, _ := registers.Get(register)
		values = append(values, value)
	}
	return values
}
