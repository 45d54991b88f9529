package inspect

import (
	"iter"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

func unlocated(backtraces []*stack.Backtrace) iter.Seq[*stack.Frame] {
	return func(yield func(*stack.Frame) bool) {
		for _, backtrace := range backtraces {
			for i := range backtrace.Frames {
				if frame := &backtrace.Frames[i]; frame.Location == nil && !yield(frame) {
					return
				}
			}
		}
	}
}

// fileAt returns the readable file that holds an address and the offset in it, or nil.
func (s *space) fileAt(address uint64) (*file, uint64) {
	m := proc.Find(s.mappings, address)
	if f := s.fileOf(m); f != nil && f.err == nil {
		return f, address - m.Start + m.Offset
	}
	return nil, 0
}

// locate gives a location to each frame that has none. Each file is asked once, and all at the same time.
func (s *space) locate(backtraces []*stack.Backtrace) {
	bySite, wanted := map[uint64]*stack.Location{}, map[*file][]uint64{}
	for frame := range unlocated(backtraces) {
		if _, seen := bySite[frame.Site()]; !seen {
			bySite[frame.Site()] = nil
			if f, offset := s.fileAt(frame.Site()); f != nil && f.locations[offset] == nil {
				wanted[f] = append(wanted[f], offset)
			}
		}
	}
	var group sync.WaitGroup
	for f, offsets := range wanted {
		group.Go(func() { f.locate(offsets, s.wantsVariables()) })
	}
	group.Wait()
	for frame := range unlocated(backtraces) {
		if bySite[frame.Site()] == nil {
			bySite[frame.Site()] = s.locationAt(frame.Site())
		}
		frame.Location = bySite[frame.Site()]
	}
}

// locate frees what it has decompressed, unless the DWARF will be read again.
func (f *file) locate(offsets []uint64, again bool) {
	if again {
		slices.Sort(offsets)
		for _, offset := range offsets {
			f.locations[offset] = f.Symbols.Locate(offset)
		}
		return
	}
	for i, location := range f.Symbols.LocateAll(offsets) {
		f.locations[offsets[i]] = location
	}
}

// locationAt describes the code at a run-time address.
func (s *space) locationAt(address uint64) *stack.Location {
	if f, offset := s.fileAt(address); f != nil {
		if f.locations[offset] == nil {
			f.locations[offset] = f.Symbols.Locate(offset)
		}
		if object := f.locations[offset].Object; object != nil && object.Note != "" {
			s.note("%s", object.Note)
		}
		return f.locations[offset]
	}
	m := proc.Find(s.mappings, address)
	switch f := s.fileOf(m); {
	case m == nil || !m.Executable:
		return &stack.Location{Address: address}
	case f != nil && !f.isJIT():
		s.note("%v", f.err)
		object := &stack.Object{Path: m.Path, Start: m.Offset, Limit: m.Offset + m.End - m.Start, Offset: m.Offset}
		return &stack.Location{Object: object, Address: address - m.Start + m.Offset}
	case s.perfMap != nil:
		return s.perfMap.Locate(address)
	}
	return &stack.Location{Kind: stack.JIT, Address: address}
}
