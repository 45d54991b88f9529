package php

import (
	"debug/elf"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxLoopFrameBytes is PHP_LOOP_FRAME_BYTES.
const maxLoopFrameBytes = 256

// pinnedInstruction is where the leaf is. The loop stores that in the frame only before it does something that may fail.
func pinnedInstruction(registers *stack.Registers) uint64 {
	instruction, _ := registers.Get(stack.R15)
	return instruction
}

// findLoopBody takes a row that is too long to be part of a prologue or an epilogue.
func (b *build) findLoopBody(file *runtimes.File, loop elf.Sym64) {
	const tries, longRow = 8, 64
	tables, err := file.Tables()
	for i := uint64(1); i < tries && err == nil; i++ {
		address := loop.Value + loop.Size/tries*i
		offset, _ := file.ELF.OffsetOf(address)
		row, err := tables.RowAt(offset)
		if base := stack.Register(row.CFA.Register); err == nil && row.End-row.Start >= longRow &&
			row.CFA.Kind == unwindtables.RegisterPlus && (base == stack.RSP || base == stack.RBP) {
			if b.LoopBody, b.LoopFrameBytes = uint32(address), uint16(row.CFA.Offset); base == stack.RBP {
				b.LoopKeepsBP = 1
			}
			return
		}
	}
}

type stepper struct{ runtimes.Walk }

// Step leaves OPcache's compiled code. The loop has jumped to it, and it runs in the loop's frame.
func (w stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion != runtimes.NoFile {
		return "", false
	}
	in := w.Instance("php")
	if in == nil {
		return "", false
	}
	b, _ := in.Build.(*build)
	frames := *w.Frames()
	frame := &frames[len(frames)-1]
	bp, hasBP := frame.Registers.Get(stack.RBP)
	base := frame.SP
	if b.LoopKeepsBP != 0 {
		base = bp
	}
	if b.LoopBody == 0 || base-frame.SP >= maxLoopFrameBytes {
		return "", false
	}
	if caller, _ := w.Word(base + uint64(b.LoopFrameBytes) - 8); caller-in.Bias < uint64(b.TextStart) || caller-in.Bias >= uint64(b.TextEnd) {
		return "", false
	}
	w.NewCaller()
	w.SetCaller(stack.RSP, frame.SP, 0)
	w.SetCaller(stack.RIP, in.Bias+uint64(b.LoopBody), 0)
	if hasBP {
		w.SetCaller(stack.RBP, bp, 0)
	}
	frame.CFA, frame.Method = frame.SP, stack.ByRuntime
	return w.CheckCaller(true), true
}
