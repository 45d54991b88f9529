package inspect

import (
	"iter"
	"math"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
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

// locate gives a location to each frame that has none.
func (s *space) locate(backtraces []*stack.Backtrace) {
	bySite := map[uint64]*stack.Location{}
	for frame := range unlocated(backtraces) {
		bySite[frame.Site()] = nil
	}
	s.locateAll(bySite)
	for frame := range unlocated(backtraces) {
		frame.Location = bySite[frame.Site()]
	}
}

// locationAt describes the code at a run-time address.
func (s *space) locationAt(address uint64) *stack.Location {
	one := map[uint64]*stack.Location{address: nil}
	s.locateAll(one)
	return one[address]
}

// locateAll fills in the location of each run-time address.
func (s *space) locateAll(locations map[uint64]*stack.Location) {
	var addresses []uint64
	var frames naming.Stack
	for address := range locations {
		if frame, ok := s.frameAt(address); ok {
			addresses, frames.Frames = append(addresses, address), append(frames.Frames, frame)
		} else {
			locations[address] = s.namelessAt(address)
		}
	}
	for i, location := range s.namer.Locate([]naming.Request{{Stack: &frames, Process: s.names}})[0] {
		if locations[addresses[i]] = location; location.Object != nil && location.Object.Note != "" {
			s.note("%s", location.Object.Note)
		}
	}
}

// frameAt fails for an address that is not in code, or is in a file that cannot be read.
func (s *space) frameAt(address uint64) (source.Frame, bool) {
	if f, offset := s.fileAt(address); f != nil {
		return source.FileFrame(f.cached.ID(), uint32(offset)), offset <= math.MaxUint32
	}
	m := proc.Find(s.mappings, address)
	f := s.fileOf(m)
	return source.AddressFrame(address), m != nil && m.Executable && (f == nil || f.isJIT())
}

func (s *space) namelessAt(address uint64) *stack.Location {
	m := proc.Find(s.mappings, address)
	if m == nil || !m.Executable {
		return &stack.Location{Address: address}
	}
	if err := s.fileOf(m).err; err != nil {
		s.note("%v", err)
	}
	object := &stack.Object{Path: m.Path, Start: m.Offset, Limit: m.Offset + m.End - m.Start, Offset: m.Offset}
	return &stack.Location{Object: object, Address: address - m.Start + m.Offset}
}
