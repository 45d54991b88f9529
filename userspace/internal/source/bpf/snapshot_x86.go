package bpf

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

func newSnapshot(record *bpfRegistersRecord) *source.Snapshot {
	r, s := &record.Registers, new(source.Snapshot)
	for number, value := range [...]uint64{
		r.Ax, r.Dx, r.Cx, r.Bx, r.Si, r.Di, r.Bp, r.Sp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Ip,
	} {
		s.Registers.Set(stack.Register(number), value)
	}
	s.Registers.FSBase, s.Live = record.FsBase, proc.Memory(record.LiveThread)
	if at := &record.Reached; at.Sp != 0 {
		s.Reached = &source.Position{Registers: stack.Registers{FSBase: record.FsBase}, FromCall: at.Exact == 0}
		s.Reached.Registers.Set(stack.RIP, at.Site+1-at.Exact)
		s.Reached.Registers.Set(stack.RSP, at.Sp)
		if at.Bp != uint64(bpfSpecialRegisterLOST_BP) {
			s.Reached.Registers.Set(stack.RBP, at.Bp)
		}
	}
	return s
}

func addMappings(s *source.Snapshot, mappings []bpfMapping) {
	s.Mappings = slices.Grow(s.Mappings, len(mappings))
	for _, m := range mappings {
		flags := bpfFileFlag(m.Flags) & (bpfFileFlagFILE_REMAPPED | bpfFileFlagFILE_HAS_TABLE)
		s.Mappings = append(s.Mappings, source.Mapping{
			Start: m.Start, End: m.Start + m.Size, First: source.Frame(m.Start + m.Bias), FromText: flags == bpfFileFlagFILE_REMAPPED,
		})
	}
}
