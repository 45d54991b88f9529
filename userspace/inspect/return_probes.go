package inspect

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/returnprobe"
)

// restoreReturns puts the return addresses that probes have replaced back into the copy of a thread's stack, and
// reports whether there were any. A core has lost them.
func (s *space) restoreReturns(tid int, probes *returnprobe.Reader) (restored bool) {
	if _, live := s.source.(proc.Memory); !live {
		return false
	}
	pending, err := probes.Pending(tid)
	if err != nil {
		s.note("the callers of functions under return probes cannot be read: %v", err)
	}
	for _, r := range pending {
		page, err := s.page(r.Slot &^ (pageSize - 1))
		if err != nil || r.Slot%wordSize != 0 {
			continue
		}
		word := page[r.Slot%pageSize:]
		if m := proc.Find(s.mappings, binary.LittleEndian.Uint64(word)); m != nil && m.Path == "[uprobes]" {
			binary.LittleEndian.PutUint64(word, r.Address)
			restored = true
		}
	}
	return restored
}
