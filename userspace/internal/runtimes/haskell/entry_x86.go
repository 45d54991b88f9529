package haskell

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/stack"
)

// StgRun is the runtime's one way from C into Haskell. Its frame is 16 kB of spill space, then the saved registers.
const (
	spillSpace = 16384
	// maxPad bounds what code below StgRun keeps on the C stack: stack arguments, or the frame of LLVM-built code.
	maxPad = 128
	// stgRunPrologue is sub $48,%rsp; mov %rsp,%rax; sub $16384,%rsp.
	stgRunPrologue = "\x48\x83\xec\x30\x48\x89\xe0\x48\x81\xec\x00\x40\x00\x00"
	opCall         = 0xe8
	callLength     = 5
)

var savedRegisters = [...]stack.Register{stack.RBX, stack.RBP, stack.R12, stack.R13, stack.R14, stack.R15}

// entryFrame is a frame of StgRun.
type entryFrame struct {
	// bottom is the C stack pointer that Haskell code was given.
	bottom uint64
	// caller holds the scheduler's registers.
	caller stack.Registers
}

// savedAt returns where the frame keeps one of the scheduler's registers, or its return address for RIP.
func (e *entryFrame) savedAt(register stack.Register) uint64 {
	at := e.bottom + spillSpace
	for _, saved := range savedRegisters {
		if saved == register {
			break
		}
		at += word
	}
	return at
}

// findEntry looks for a frame of StgRun just above a C stack pointer.
func findEntry(memory Memory, sp uint64) (entry entryFrame, found bool) {
	r := reader{memory: memory}
	// The scheduler's stack is 16-aligned at the call, which halves the places to try.
	for entry.bottom = sp | word; entry.bottom <= sp+maxPad && r.err == nil; entry.bottom += 2 * word {
		at := entry.savedAt(stack.RIP)
		if pc := r.word(at); followsCallOfStgRun(memory, pc) {
			for _, register := range savedRegisters {
				entry.caller.Set(register, r.word(entry.savedAt(register)))
			}
			entry.caller.Set(stack.RIP, pc)
			entry.caller.Set(stack.RSP, at+word)
			return entry, r.err == nil
		}
	}
	return entryFrame{}, false
}

func followsCallOfStgRun(memory Memory, pc uint64) bool {
	if !memory.Executable(pc) {
		return false
	}
	code := make([]byte, len(stgRunPrologue))
	if memory.Read(pc-callLength, code[:callLength]) != nil || code[0] != opCall {
		return false
	}
	target := pc + uint64(int32(binary.LittleEndian.Uint32(code[1:])))
	return memory.Read(target, code) == nil && string(code) == stgRunPrologue
}
