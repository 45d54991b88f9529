package ghc

import (
	"bytes"
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/stack"
)

// StgRun is the runtime's one way from C into Haskell. Its frame is 16 kB of spill space, then the saved registers.
const (
	spillSpace = 16384
	// maxPad bounds what code below StgRun keeps on the C stack: stack arguments, or the frame of LLVM-built code.
	maxPad = 128
	// callPad is the padding that aligns the C stack for a call out of Haskell.
	callPad = 8
	// stgRunPrologue is sub $48,%rsp; mov %rsp,%rax; sub $16384,%rsp.
	stgRunPrologue = "\x48\x83\xec\x30\x48\x89\xe0\x48\x81\xec\x00\x40\x00\x00"
	opCall         = 0xe8
	callLength     = 5
)

var savedRegisters = [...]stack.Register{stack.RBX, stack.RBP, stack.R12, stack.R13, stack.R14, stack.R15}

// Entry is a frame of StgRun.
type Entry struct {
	// Bottom is the C stack pointer that Haskell code was given.
	Bottom uint64
	// Caller holds the scheduler's registers.
	Caller stack.Registers
}

// SavedAt returns where the frame keeps one of the scheduler's registers, or its return address for RIP.
func (e *Entry) SavedAt(register stack.Register) uint64 {
	at := e.Bottom + spillSpace
	for _, saved := range savedRegisters {
		if saved == register {
			break
		}
		at += word
	}
	return at
}

// FindEntry looks for a frame of StgRun just above a C stack pointer.
func FindEntry(memory Memory, sp uint64) (entry Entry, found bool) {
	r := reader{memory: memory}
	// The scheduler's stack is 16-aligned at the call, which halves the places to try.
	for entry.Bottom = sp | word; entry.Bottom <= sp+maxPad && r.err == nil; entry.Bottom += 2 * word {
		at := entry.SavedAt(stack.RIP)
		if pc := r.word(at); followsCallOfStgRun(memory, pc) {
			for _, register := range savedRegisters {
				entry.Caller.Set(register, r.word(entry.SavedAt(register)))
			}
			entry.Caller.Set(stack.RIP, pc)
			entry.Caller.Set(stack.RSP, at+word)
			return entry, r.err == nil
		}
	}
	return Entry{}, false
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

// MayHideCall reports whether a return address seems to lie between sp and the entry. If it is live, the code that
// sp belongs to is C that Haskell called, and not Haskell.
func (e *Entry) MayHideCall(memory Memory, sp uint64) bool {
	r := reader{memory: memory}
	for at := sp; at+callPad < e.Bottom; at += word {
		if pc := r.word(at); memory.Executable(pc) && endsInCall(r.word(pc-word)) {
			return true
		}
	}
	return false
}

// endsInCall knows the calls that GHC's code generators emit: direct, and through a register.
func endsInCall(code uint64) bool { return byte(code>>24) == opCall || code>>48&0xf8ff == 0xd0ff }

// Inside finds the entry for code that is in StgRun itself, or in StgReturn which follows it. Their unwind
// information is wrong in most builds of GHC.
func Inside(memory Memory, registers *stack.Registers) (entry Entry, found bool) {
	const (
		length   = 89
		reserved = 14 // the spill space is on the stack from here…
		released = 55 // …to here
		saved    = 37
	)
	pc, _ := registers.Get(stack.RIP)
	sp, _ := registers.Get(stack.RSP)
	code := make([]byte, length+len(stgRunPrologue))
	if memory.Read(pc-length, code) != nil {
		return Entry{}, false
	}
	start := bytes.Index(code, []byte(stgRunPrologue))
	switch at := length - start; {
	case start <= 0:
		return Entry{}, false
	case at == 0 || at == length-1:
		sp -= spillSpace + uint64(len(savedRegisters))*word
	case at < reserved || at >= released:
		sp -= spillSpace
	}
	entry, found = FindEntry(memory, sp)
	if length-start < saved {
		for _, register := range savedRegisters {
			if value, known := registers.Get(register); known {
				entry.Caller.Set(register, value)
			}
		}
	}
	return entry, found
}
