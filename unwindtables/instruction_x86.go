package unwindtables

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/x86"
)

const (
	codePageSize = 2048
	// codeOverlap is how much of the next page each page holds, so that no instruction or idiom is split.
	codeOverlap = 32
	noRegister  = 0xff
)

// code reads the instructions of one segment, by file offset. It keeps what it has read, and is for one goroutine.
type code struct {
	file    *File
	segment segment
	pages   map[uint64][]byte
}

func (f *File) codeAt(offset uint64) (*code, bool) {
	s, ok := f.segmentAt(offset)
	return &code{file: f, segment: s, pages: map[uint64][]byte{}}, ok
}

func (c *code) holds(offset uint64) bool { return c.segment.start <= offset && offset < c.segment.end }

// from returns at least codeOverlap bytes from an offset on, unless the segment ends or cannot be read.
func (c *code) from(offset uint64) []byte {
	if !c.holds(offset) {
		return nil
	}
	start := offset &^ (codePageSize - 1)
	page, ok := c.pages[start]
	if !ok {
		page, _ = c.file.elf.Bytes(start, min(codePageSize+codeOverlap, c.segment.end-start))
		c.pages[start] = page
	}
	return page[min(offset-start, uint64(len(page))):]
}

// before returns the size bytes that end at an offset, or as many as the segment has.
func (c *code) before(offset, size uint64) []byte {
	size = min(size, offset-c.segment.start)
	data := c.from(offset - size)
	if uint64(len(data)) < size {
		return nil
	}
	return data[:size]
}

// instruction is a decoded instruction and its place.
type instruction struct {
	x86asm.Inst
	offset uint64
}

func (i *instruction) end() uint64 { return i.offset + uint64(i.Len) }

// target returns where a direct call or jump goes.
func (i *instruction) target() (uint64, bool) {
	distance, ok := i.Args[0].(x86asm.Rel)
	return i.end() + uint64(distance), ok
}

var endBranch = []byte{0xf3, 0x0f, 0x1e, 0xfa}

func (c *code) decode(offset uint64) (instruction, bool) {
	decoded, ok := x86.Decode(c.from(offset))
	return instruction{decoded, offset}, ok
}

// isPadding reports whether the instruction is one that assemblers and linkers put between functions.
func (i *instruction) isPadding() bool {
	return i.Op == x86asm.NOP || i.Op == x86asm.INT && i.Len == 1 || i.Op == x86asm.XCHG && i.Args[0] == i.Args[1]
}

// dwarfNumbers is in the order of the instruction set.
var dwarfNumbers = [16]uint8{rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15}

// wholeRegister returns the number of an operand that is a 64-bit general register, or noRegister.
func wholeRegister(operand x86asm.Arg) uint8 {
	if register, ok := operand.(x86asm.Reg); ok && register >= x86asm.RAX && register <= x86asm.R15 {
		return dwarfNumbers[register-x86asm.RAX]
	}
	return noRegister
}

// looksLikeEntry reports whether the code at an offset begins as only a function does.
func (c *code) looksLikeEntry(offset uint64) bool {
	i, ok := c.decode(offset)
	return ok && (i.Op == x86asm.PUSH && isCalleeSaved(wholeRegister(i.Args[0])) || i.Op == x86.EndBranch)
}

var calleeSaved = [...]uint8{rbx, rbp, r12, r13, r14, r15}

func isCalleeSaved(register uint8) bool {
	return register == rbx || register == rbp || register >= r12 && register <= r15
}

func endsFlow(op x86asm.Op) bool {
	return op == x86asm.JMP || op == x86asm.RET || op == x86asm.HLT || op == x86asm.UD2
}
