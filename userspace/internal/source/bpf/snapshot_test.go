package bpf

import (
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

// A zero rbp is a value, which marks a first frame. Only LOST_BP is none.
func TestReachedFramePointer(t *testing.T) {
	for bp, wantKnown := range map[uint64]bool{0: true, 1: false, 0x7ffc0000: true} {
		var record bpfRegistersRecord
		record.Reached.Sp, record.Reached.Bp = 0x7ffb0000, bp
		if got, known := newSnapshot(&record).Reached.Registers.Get(stack.RBP); known != wantKnown || known && got != bp {
			t.Errorf("rbp %#x becomes %#x, known: %v", bp, got, known)
		}
	}
}
