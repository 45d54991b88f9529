package x86

import (
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// The maps of opcodes, by their numbers in a VEX, EVEX or XOP prefix. APX's map 4 is left out: it can push and pop.
const (
	map0F, map0F38, map0F3A = 1, 2, 3
	mapHalf, mapHalfMore    = 5, 6
	mapXOP8, mapXOP9        = 8, 9
	mapXOP10                = 10
)

// The mandatory prefixes, by their numbers there.
const prefix66, prefixF3 = 1, 2

// encoding is what comes before an opcode.
type encoding struct {
	vector bool
	// opcodeAt is the opcode's offset in the instruction.
	opcodeAt           int
	opcodeMap, implied byte
	// highReg and highRM are 0 or 8, to add to the fields of ModRM. third is the register that the prefix names.
	highReg, highRM, third byte
}

// readEncoding reports whether the instruction is of a kind whose length follows from its encoding alone.
func readEncoding(code []byte) (e encoding, extended bool) {
	const legacyPrefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3"
	at := 0
	for at < MaxLength && strings.IndexByte(legacyPrefixes, code[at]) >= 0 {
		at++
	}
	first, second := code[at+1], code[at+2]
	e = encoding{vector: true, opcodeAt: at + 3, opcodeMap: first & 31, implied: second & 3}
	e.highReg, e.highRM, e.third = ^first>>4&8, ^first>>2&8, ^second>>3&15
	switch code[at] {
	case 0xc5:
		return encoding{true, at + 2, map0F, first & 3, e.highReg, 0, ^first >> 3 & 15}, true
	case 0xc4:
		return e, e.opcodeMap >= map0F && e.opcodeMap <= map0F3A
	case 0x62:
		e.opcodeAt, e.opcodeMap = at+4, first&7
		return e, e.opcodeMap >= map0F && e.opcodeMap <= map0F3A || e.opcodeMap == mapHalf || e.opcodeMap == mapHalfMore
	case 0x8f:
		if e.opcodeMap >= mapXOP8 && e.opcodeMap <= mapXOP10 {
			return e, true
		}
	}
	return readEscape(code, at)
}

// readEscape reads the way to an opcode that has no vector prefix.
func readEscape(code []byte, at int) (e encoding, extended bool) {
	if rex := code[at]; rex&0xf0 == 0x40 {
		e.highReg, e.highRM = rex<<1&8, rex<<3&8
		at++
	}
	if code[at] != 0x0f {
		return e, false
	}
	e.opcodeAt = at + 2
	switch opcode := code[at+1]; opcode {
	case 0x38:
		e.opcodeMap = map0F38
	case 0x3a:
		e.opcodeMap = map0F3A
	default:
		// The groups that extensions are added to, and 3DNow!.
		const groups = "\x01\x0d\x0e\x0f\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f\xa6\xa7\xae\xc7"
		e.opcodeAt, e.opcodeMap = at+1, map0F
		return e, strings.IndexByte(groups, opcode) >= 0
	}
	return e, true
}

func (e *encoding) measure(code []byte) x86asm.Inst {
	const femms, vzero = 0x0e, 0x77
	opcode, operand := code[e.opcodeAt], code[e.opcodeAt+1:]
	measured := x86asm.Inst{Op: Measured, Len: e.opcodeAt + 1}
	if e.opcodeMap != map0F || opcode != femms && opcode != vzero {
		measured.Len += OperandLength(operand) + e.immediateLength(opcode)
		measured.Args = e.written(opcode, operand[0])
	}
	return measured
}

func (e *encoding) immediateLength(opcode byte) int {
	switch {
	case e.opcodeMap == mapXOP10:
		return 4
	case e.opcodeMap == map0F3A, e.opcodeMap == mapXOP8,
		e.opcodeMap == map0F && strings.IndexByte("\x0f\x70\x71\x72\x73\xc2\xc4\xc5\xc6", opcode) >= 0:
		return 1
	}
	return 0
}

// written returns the general registers that an instruction writes.
func (e *encoding) written(opcode, modRM byte) x86asm.Args {
	general := func(number byte) x86asm.Arg { return x86asm.RAX + x86asm.Reg(number) }
	is := func(opcodeMap byte, opcodes string) bool {
		return e.opcodeMap == opcodeMap && strings.IndexByte(opcodes, opcode) >= 0
	}
	group := modRM >> 3 & 7
	reg, scalar := general(e.highReg+group), e.implied >= prefixF3
	switch {
	case e.vector && is(map0F38, "\xf6"): // mulx
		return x86asm.Args{reg, general(e.third)}
	case is(map0F38, "\xf3"), is(mapXOP9, "\x01\x02"): // blsr and its kin
		return x86asm.Args{general(e.third)}
	case is(map0F3A, "\x61\x63"): // comparisons of strings
		return x86asm.Args{x86asm.RCX}
	case !e.vector && is(map0F, "\x01") && modRM>>6 == 3: // rdpkru and its kin
		return x86asm.Args{x86asm.RAX, x86asm.RDX}
	case is(map0F, "\x2c\x2d\x50\x93\xc5\xd7"), // conversions, masks and extractions
		scalar && (is(map0F, "\x78\x79") || is(mapHalf, "\x2c\x2d\x78\x79")),
		e.opcodeMap == map0F38 && opcode >= 0xe0, e.vector && is(map0F3A, "\xf0"), is(mapXOP10, "\x10"): // BMI and ADX
		return x86asm.Args{reg}
	case modRM>>6 != 3:
	case is(map0F3A, "\x14\x15\x16\x17"), e.implied == prefix66 && (is(map0F, "\x7e") || is(mapHalf, "\x7e")), // vpextrq, vmovq
		is(map0F, "\xc7"), is(map0F, "\x1e\xae") && group <= 1: // rdseed, rdssp, rdfsbase
		return x86asm.Args{general(e.highRM + modRM&7)}
	}
	return x86asm.Args{}
}
