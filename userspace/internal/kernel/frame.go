package kernel

import "github.com/stackweave/stackweave/userspace/stack"

// Frame is a place in code, in a form that names no process: a kind, and then an address or a place in a file.
type Frame uint64

// FrameKind says how to read a Frame.
type FrameKind = bpfFrameKind

// The kinds of frame.
const (
	InFile    = bpfFrameKindFRAME_FILE
	AtAddress = bpfFrameKindFRAME_ADDRESS
	InKernel  = bpfFrameKindFRAME_KERNEL
)

const (
	kindShift = 60
	// LeafFrames and RootFrames are what is kept of a stack that is deeper than both together.
	LeafFrames = int(bpfFrameLimitLEAF_FRAMES)
	RootFrames = int(bpfFrameLimitROOT_FRAMES)
	// MaxKernelFrames is where the kernel ends its own part of a stack.
	MaxKernelFrames = 127
	// Elided stands for the middle of a deep stack. No file has the id zero.
	Elided Frame = 0
)

// FileFrame returns the frame at an offset in a file.
func FileFrame(file FileID, offset uint32) Frame { return Frame(file)<<32 | Frame(offset) }

// AddressFrame returns the frame at an address that no ELF file backs.
func AddressFrame(address uint64) Frame {
	return Frame(AtAddress)<<kindShift | Frame(address&(1<<kindShift-1))
}

// Kind returns the frame's kind.
func (f Frame) Kind() FrameKind { return FrameKind(f >> kindShift) }

// File returns the file of a frame that is in one.
func (f Frame) File() FileID { return FileID(f>>32) & (1<<(kindShift-32) - 1) }

// Offset returns the offset of a frame that is in a file.
func (f Frame) Offset() uint32 { return uint32(f) }

// Address returns the address of a frame that is AtAddress or InKernel.
func (f Frame) Address() uint64 {
	if f.Kind() == InKernel {
		return uint64(f)
	}
	return uint64(f) & (1<<kindShift - 1)
}

// reasons gives the meaning of each outcome that is not complete. A hand-over that comes to nothing was over budget.
var reasons = map[bpfOutcome]stack.Reason{
	bpfOutcomeHANDED_OVER:       stack.OverBudget,
	bpfOutcomeSTACK_UNREADABLE:  stack.StackUnreadable,
	bpfOutcomeFILE_UNREADABLE:   stack.FileUnreadable,
	bpfOutcomeTOO_DEEP:          stack.TooDeep,
	bpfOutcomeOVER_BUDGET:       stack.OverBudget,
	bpfOutcomePROCESS_32BIT:     stack.Process32Bit,
	bpfOutcomeBAD_HASKELL_STACK: stack.BadHaskellStack,
}
