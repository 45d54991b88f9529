// Package x86 decodes x86-64 instructions. x86asm reads the classic ones. It mistakes the length of some vector
// instructions and lacks others, so those and the newer extensions are only measured here.
package x86

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"
)

// MaxLength is that of the longest instruction.
const MaxLength = 15

// Operations beyond x86asm's.
const (
	// Measured is an instruction that neither jumps nor uses the stack. Its arguments are the general registers that it
	// writes, of which there are at most two.
	Measured x86asm.Op = 1<<16 + iota
	// EndBranch is endbr64.
	EndBranch
)

// Decode returns the instruction that code begins with, and whether there is one.
func Decode(code []byte) (x86asm.Inst, bool) {
	const endBranch = "\xf3\x0f\x1e\xfa"
	if bytes.HasPrefix(code, []byte(endBranch)) {
		return x86asm.Inst{Op: EndBranch, Len: len(endBranch)}, true
	}
	// Neither decoder then has to mind the end of the code.
	var padded [3 * MaxLength]byte
	copy(padded[:MaxLength], code)
	e, extended := readEncoding(padded[:])
	if !e.vector {
		if decoded, err := x86asm.Decode(padded[:], 64); err == nil && decoded.Op != 0 {
			return decoded, decoded.Len <= len(code)
		}
	}
	if !extended {
		return x86asm.Inst{}, false
	}
	measured := e.measure(padded[:])
	return measured, measured.Len <= min(len(code), MaxLength)
}

// OperandLength returns the length of the ModRM byte that code begins with, and of what it calls for.
func OperandLength(code []byte) int {
	mode, base, length := code[0]>>6, code[0]&7, 1
	if mode != 3 && base == 4 {
		if length++; len(code) > 1 {
			base = code[1] & 7
		}
	}
	if mode == 0 && base == 5 {
		return length + 4
	}
	return length + [4]int{0, 1, 4, 0}[mode]
}
