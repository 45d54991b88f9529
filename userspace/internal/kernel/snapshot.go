package kernel

import (
	"encoding/binary"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Snapshot is a thread's state at the time of a sample.
type Snapshot struct {
	Registers stack.Registers
	// Reached is where the kernel's walk stopped, or nil.
	Reached  *Position
	Mappings []Mapping
	// Bytes is the size of the memory that was copied.
	Bytes    int
	segments []segment
	// returns are the return addresses that probes have replaced, the latest first.
	returns []bpfReturnRecord
	// live is a sleeping thread, whose pages are copied as they are needed, or zero.
	live proc.Memory
}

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

type segment struct {
	address uint64
	data    []byte
}

func newSnapshot(record *bpfRegistersRecord) *Snapshot {
	r, s := &record.Registers, new(Snapshot)
	for number, value := range [...]uint64{
		r.Ax, r.Dx, r.Cx, r.Bx, r.Si, r.Di, r.Bp, r.Sp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Ip,
	} {
		s.Registers.Set(stack.Register(number), value)
	}
	s.Registers.FSBase, s.live = record.FsBase, proc.Memory(record.LiveThread)
	if at := &record.Reached; at.Sp != 0 {
		s.Reached = &Position{stack.Registers{FSBase: record.FsBase}, at.Exact == 0}
		s.Reached.Registers.Set(stack.RIP, at.Site+1-at.Exact)
		s.Reached.Registers.Set(stack.RSP, at.Sp)
		if at.Bp != uint64(bpfSpecialRegisterLOST_BP) {
			s.Reached.Registers.Set(stack.RBP, at.Bp)
		}
	}
	return s
}

func (s *Snapshot) addMappings(mappings []bpfMapping) {
	s.Mappings = slices.Grow(s.Mappings, len(mappings))
	for _, m := range mappings {
		flags := bpfFileFlag(m.Flags) & (bpfFileFlagFILE_REMAPPED | bpfFileFlagFILE_HAS_TABLE)
		s.Mappings = append(s.Mappings, Mapping{m.Start, m.Start + m.Size, Frame(m.Start + m.Bias), flags == bpfFileFlagFILE_REMAPPED})
	}
}

func (s *Snapshot) addMemory(address uint64, data []byte) {
	s.segments = append(s.segments, segment{address, slices.Clone(data)})
	s.Bytes += len(data)
}

func (s *Snapshot) addReturn(record *bpfReturnRecord) { s.returns = append(s.returns, *record) }

// Read fills into from the copied memory, and reports whether all of it was there. A word that a return probe has
// replaced is read as the program wrote it.
func (s *Snapshot) Read(address uint64, into []byte) bool {
	if !s.readCopied(address, into) {
		return false
	}
	for _, r := range s.returns {
		if r.Slot == address && len(into) == 8 && binary.LittleEndian.Uint64(into) == r.Trampoline {
			binary.LittleEndian.PutUint64(into, r.Address)
		}
	}
	return true
}

func (s *Snapshot) readCopied(address uint64, into []byte) bool {
	for len(into) > 0 {
		i := slices.IndexFunc(s.segments, func(c segment) bool { return address-c.address < uint64(len(c.data)) })
		if i < 0 {
			if i = len(s.segments); !s.copyLivePage(address) {
				return false
			}
		}
		// The next read is likely to be near.
		s.segments[0], s.segments[i] = s.segments[i], s.segments[0]
		n := copy(into, s.segments[0].data[address-s.segments[0].address:])
		address, into = address+uint64(n), into[n:]
	}
	return true
}

func (s *Snapshot) copyLivePage(address uint64) bool {
	const pageBytes, mostPages = 4096, 2048
	if s.live == 0 || len(s.segments) == mostPages {
		return false
	}
	page := segment{address &^ (pageBytes - 1), make([]byte, pageBytes)}
	if _, err := s.live.ReadAt(page.data, int64(page.address)); err != nil {
		return false
	}
	s.segments = append(s.segments, page)
	return true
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
