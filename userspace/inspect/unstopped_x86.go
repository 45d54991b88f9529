package inspect

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/x86"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

const maxFunctionSize = 256 << 10

// walkUnstopped goes on with the walk of a thread that did not stop. The kernel doesn't show such a thread's rbp, so the
// walk ends at the first function that keeps a frame pointer. That function's code tells what rbp must be.
func (s *space) walkUnstopped(registers stack.Registers, short stack.Backtrace, in unwind.AddressSpace, options unwind.Options) stack.Backtrace {
	if short.Incomplete != stack.NoUnwindInfo || len(short.Frames) == 0 {
		return short
	}
	last := &short.Frames[len(short.Frames)-1]
	f, offset := s.fileAt(last.Site())
	if _, known := last.Registers.Get(stack.RBP); known || f == nil {
		return short
	}
	start, end, _ := f.tables.FunctionAt(offset)
	code, err := f.ELF.Bytes(start, min(end-start, maxFunctionSize))
	size, fixed := fixedFrameSize(code)
	if err != nil || !fixed {
		return short
	}
	registers.Set(stack.RBP, last.SP+size)
	longer := unwind.Walk(registers, in, options)
	if longer.Incomplete != "" {
		return short
	}
	for i := range longer.Frames[:min(len(short.Frames), len(longer.Frames))] {
		longer.Frames[i].FPFrom = stack.Origin{}
	}
	return longer
}

// fixedFrameSize returns how far a function's prologue leaves rsp below rbp. It fails if the function has no frame
// pointer, or if anything after the prologue lowers rsp too.
func fixedFrameSize(code []byte) (size uint64, fixed bool) {
	for inPrologue := true; len(code) > 0; {
		next, ok := x86.Decode(code)
		if !ok {
			return 0, false
		}
		code = code[next.Len:]
		amount, isConstant := next.Args[1].(x86asm.Imm)
		_, branches := next.Args[0].(x86asm.Rel)
		switch toRSP := next.Args[0] == x86asm.RSP; {
		case next.Op == x86asm.MOV && next.Args[0] == x86asm.RBP && next.Args[1] == x86asm.RSP && inPrologue:
			size, fixed = 0, true
		case next.Op == x86asm.PUSH && inPrologue:
			size += wordSize
		case next.Op == x86asm.SUB && toRSP && isConstant && inPrologue:
			size += uint64(amount)
		case next.Op == x86asm.ADD && toRSP && isConstant && amount < 0 && inPrologue:
			size -= uint64(amount)
		case next.Op == x86asm.PUSH, toRSP && slices.Contains([]x86asm.Op{x86asm.SUB, x86asm.AND, x86asm.MOV}, next.Op):
			return 0, false
		case branches || next.Op == x86asm.CALL || next.Op == x86asm.SYSCALL:
			inPrologue = false
		}
	}
	return size, fixed
}
