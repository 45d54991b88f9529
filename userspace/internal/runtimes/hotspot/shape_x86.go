package hotspot

import (
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// shape is how much of its frame compiled code has at an instruction.
type shape int

const (
	whole   shape = iota
	bare          // only the return address
	pushed        // that and rbp
	unsaved       // its whole size, but rbp is yet to be stored
)

// How instructions begin.
const (
	pushRBP, popRBP, leave, ret, call = "\x55", "\x5d", "\xc9", "\xc3", "\xe8"

	setRBP                 = "\x48\x8b\xec"
	subRSP, subRSPShort    = "\x48\x81\xec", "\x48\x83\xec"
	addRSP, addRSPShort    = "\x48\x81\xc4", "\x48\x83\xc4"
	saveRBP, saveRBPShort  = "\x48\x89\xac", "\x48\x89\x6c"
	bang                   = "\x89\x84\x24" // mov [rsp+d32], eax
	guard                  = "\x41\x81\x7f" // cmp dword [r15+d8], i32: the entry barrier
	pending, pendingShort  = "\x49\x81\x7f", "\x49\x83\x7f"
	pollRSP, pollRSPShort  = "\x49\x3b\xa7", "\x49\x3b\x67"
	pollR10, pollPage      = "\x41\x85\x02", "\x85\x05"
	jumpAbove, jumpUnequal = "\x0f\x87", "\x0f\x85"
)

func begins(code string, starts ...string) bool { return runtimes.BeginsWithAny(code, starts...) }

// around returns the eight bytes on each side of an address, or zeros.
func (c *codeCache) around(pc uint64) (before, next string) {
	r := runtimes.Reader{Memory: c.memory}
	code := string(r.Fill(pc-wordSize, make([]byte, 2*wordSize)))
	return code[:wordSize], code[wordSize:]
}

func isFrameGone(before, next string) bool {
	if begins(next, ret, pollR10+ret, pollRSP, pollRSPShort) || begins(next, jumpAbove, jumpUnequal, pollPage) && begins(next[6:], ret) {
		return true
	}
	if strings.HasSuffix(before, leave) {
		return begins(next, pending, pendingShort)
	}
	return strings.HasSuffix(before, popRBP) && (begins(before[3:], addRSPShort) || begins(before, addRSP))
}

func (c *codeCache) shapeAt(pc uint64, inPrologue bool) shape {
	before, next := c.around(pc)
	hasPushed := strings.HasSuffix(before, pushRBP) || strings.HasSuffix(before, pushRBP+setRBP)
	switch {
	case begins(next, popRBP), hasPushed && begins(next, subRSP, subRSPShort, setRBP):
		return pushed
	case begins(next, pushRBP+"\x48"), begins(next, bang) && next[6] == 0xff, isFrameGone(before, next):
		return bare
	case !inPrologue:
		return whole
	case begins(next, saveRBP, saveRBPShort):
		return unsaved
	// All that follows the making of the frame is the entry barrier: its padding, its test, a jump and a call.
	case begins(next, call), begins(before, guard), strings.Contains(next[:6], guard):
		return whole
	}
	return bare
}

// poppedAfter is for C1, which passes two words on the stack to its check of a subtype, and pops them after the call.
func (c *codeCache) poppedAfter(pc uint64) uint64 {
	// This is pop, of one of the first eight registers or of the others.
	if next := wordAt(c.memory, pc); next&0xf8 == 0x58 || next&0xf8ff == 0x5841 {
		return 2 * wordSize
	}
	return 0
}

// followsCall knows the calls that HotSpot generates: to a displacement, a register, or a register plus a displacement.
func (c *codeCache) followsCall(pc uint64) bool {
	before, _ := c.around(pc)
	isIndirect := func(length int, mode byte) bool {
		return before[wordSize-length] == 0xff && before[wordSize-length+1]&0xf8 == mode<<6|0x10
	}
	isRelative := begins(before[2:], "\xff\x15")
	return begins(before[3:], call) || isIndirect(2, 3) || isIndirect(2, 0) || isIndirect(3, 1) || isIndirect(6, 2) || isRelative
}
