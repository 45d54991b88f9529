package source

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Snapshot is a thread's state at the time of a sample.
type Snapshot struct {
	Registers stack.Registers
	// Reached is where the kernel's walk stopped, or nil.
	Reached *Position
	// Mappings may be shared between snapshots.
	Mappings []Mapping
	Copies
	// Returns are the return addresses that probes have replaced, the latest first.
	Returns []PendingReturn
	// Live is a sleeping thread, whose pages are copied as they are needed, or zero.
	Live  proc.Memory
	stuck atomic.Bool
	// Callers is the kernel's own walk by frame pointers, if it made one: rip, and then a return address for each.
	Callers []uint64
}

// PendingReturn is a word on the stack that holds a probe's trampoline in place of a return address.
type PendingReturn struct{ Slot, Trampoline, Address uint64 }

// Position is a place in a walk.
type Position struct {
	Registers stack.Registers
	// FromCall says that the instruction pointer is a return address.
	FromCall bool
}

// Mapping is an executable mapping.
type Mapping struct {
	Start, End uint64
	// First is the frame at Start.
	First Frame
	// FromText says that First's offset counts from the first page of the file's code.
	FromText bool
}

// Read fills into from the copied memory, and reports whether all of it was there. A word that a return probe has
// replaced is read as the program wrote it.
func (s *Snapshot) Read(address uint64, into []byte) bool {
	if !s.readCopied(address, into) {
		return false
	}
	for _, r := range s.Returns {
		if r.Slot == address && len(into) == 8 && binary.LittleEndian.Uint64(into) == r.Trampoline {
			binary.LittleEndian.PutUint64(into, r.Address)
		}
	}
	return true
}

func (s *Snapshot) readCopied(address uint64, into []byte) bool {
	const pageBytes, mostPages = 4096, 2048
	if s.Live == 0 {
		return s.Copies.Read(address, into)
	}
	var probe [1]byte
	for page := address &^ (pageBytes - 1); page < address+uint64(len(into)); page += pageBytes {
		if s.Copies.Read(page, probe[:]) {
			continue
		}
		data, err := s.Live.CopyPatiently(&s.stuck, page, pageBytes)
		if err != nil || s.Bytes >= mostPages*pageBytes {
			return false
		}
		s.Add(page, data)
	}
	return s.Copies.Read(address, into)
}

// MappingAt returns the executable mapping that holds an address, or nil.
func (s *Snapshot) MappingAt(address uint64) *Mapping {
	for i := range s.Mappings {
		if m := &s.Mappings[i]; m.Start <= address && address < m.End {
			return m
		}
	}
	return nil
}
