package capture

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/stack"
)

// The layout of the kernel's user_regs_struct, which ptrace and core files share.
const (
	registersSize = 27 * 8
	slotCS        = 17
	slotFSBase    = 21
	selector32Bit = 0x23
	// vectorsSize takes an XSAVE area as far as the upper halves of the AVX registers.
	vectorsSize = 832
)

var registerSlots = [...]int{
	stack.R15: 0, stack.R14: 1, stack.R13: 2, stack.R12: 3, stack.RBP: 4, stack.RBX: 5, stack.R11: 6, stack.R10: 7,
	stack.R9: 8, stack.R8: 9, stack.RAX: 10, stack.RCX: 11, stack.RDX: 12, stack.RSI: 13, stack.RDI: 14,
	stack.RIP: 16, stack.RSP: 19,
}

// Thread is the state of one thread.
type Thread struct {
	ID   int
	Name string
	// State is the kernel's letter for what the thread did before it was paused, or zero.
	State     byte
	Registers stack.Registers
	// Vectors is the start of the XSAVE or FXSAVE area, or nil.
	Vectors []byte
	Is32Bit bool
	// Unstopped marks a thread that did not stop. Few of its registers are known, or none.
	Unstopped bool
	// InExec marks an unstopped thread that sleeps in exec. Its registers may be those of a program that is gone.
	InExec bool
}

func (t *Thread) setRegisters(raw []byte) {
	slot := func(i int) uint64 { return binary.LittleEndian.Uint64(raw[8*i:]) }
	for register, i := range registerSlots {
		t.Registers.Set(stack.Register(register), slot(i))
	}
	t.Registers.FSBase = slot(slotFSBase)
	t.Is32Bit = slot(slotCS) == selector32Bit
}
