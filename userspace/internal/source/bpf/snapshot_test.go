package bpf

import (
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

// A zero rbp is known, and marks a thread's first frame. Only 1, the kernel's LOST_BP, means that it is unknown.
func TestReachedFramePointer(t *testing.T) {
	for bp, wantKnown := range map[uint64]bool{0: true, 1: false, 0x7ffc0000: true} {
		var record bpfRegistersRecord
		record.Reached.Sp, record.Reached.Bp = 0x7ffb0000, bp
		if got, known := newSnapshot(&record).Reached.Registers.Get(stack.RBP); known != wantKnown || known && got != bp {
			t.Errorf("rbp %#x becomes %#x, known: %v", bp, got, known)
		}
	}
}
