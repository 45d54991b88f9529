package hscode

import (
	"bytes"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/x86"
)

const (
	// returnToFrame is "jmp *(%rbp)".
	returnToFrame = "\xff\x65\x00"
	// The cost of decoding a byte and of a read, in steps.
	decodingWork, readingWork = 8, 128
	// maxBareCode is how far past a closure's code the runtime's routines are looked for.
	maxBareCode = 64 << 10
)

// split divides the code from one head up to the next into procedures. One ends at a jump that nothing in it leads
// past, so that it never takes in the routines or the C that the linker put after it.
func (c *Code) split(code []byte, h head) (procedures []Procedure) {
	end := h.entry + uint64(len(code))
	for next := (Procedure{Entry: h.entry, Kind: h.kind}); next.Entry < end; {
		p, isC := c.follow(code[next.Entry-h.entry:], next)
		if !isC || p.Kind != Bare {
			procedures = append(procedures, p)
		}
		next = Procedure{}
		next.Entry, _ = c.skipFiller(code[p.End-h.entry:], p.End)
		if len(procedures) > 0 && next.Entry-procedures[0].End > maxBareCode {
			break
		}
	}
	return procedures
}

// follow finds the end of a procedure at the start of code. It is C if it uses the machine's stack for its own frame.
func (c *Code) follow(code []byte, p Procedure) (_ Procedure, isC bool) {
	within := Range{p.Entry, p.Entry + uint64(len(code))}
	reach, switches, lastJump := p.Entry, false, uint64(0)
	var previous x86asm.Inst
	for p.End = p.Entry; p.End < within.End; {
		inst, err := x86asm.Decode(code[p.End-p.Entry:], 64)
		if err != nil || inst.Op == 0 {
			// The decoder lacks newer instructions. Bare code is given up, and a closure's goes on to the next table.
			p.End = within.End
			return p, true
		}
		p.End += uint64(inst.Len)
		for _, target := range operands(&inst, p.End) {
			if within.Holds(target) {
				reach = max(reach, target)
			}
		}
		isC = isC || inst.Op == x86asm.RET || inst.Op == x86asm.PUSH
		if inst.Op == x86asm.RET && p.Kind != Bare && lastJump != 0 {
			p.End = lastJump
			return p, false
		}
		switches, previous = switches || isSwitch(&previous, &inst), inst
		if inst.Op != x86asm.JMP && inst.Op != x86asm.RET && inst.Op != x86asm.UD2 {
			continue
		}
		next, isFrame := c.skipFiller(code[p.End-p.Entry:], p.End)
		// The cases of a switch are not known, but no padding lies before them, and they are not C.
		if next > reach && (!switches || next != p.End && !isFrame) || next >= within.End {
			break
		}
		lastJump, p.End = p.End, next
	}
	return p, isC
}

// isSwitch recognises a jump through a table. The instruction before may load the address, or add a base to an offset.
func isSwitch(previous, jump *x86asm.Inst) bool {
	if jump.Op != x86asm.JMP {
		return false
	}
	switch to := jump.Args[0].(type) {
	case x86asm.Reg:
		from, loads := previous.Args[1].(x86asm.Mem)
		return previous.Args[0] == to && (previous.Op == x86asm.ADD || loads && from.Index != 0)
	case x86asm.Mem:
		return to.Index != 0
	}
	return false
}

// operands returns the addresses that an instruction may hold. Next is the address after it.
func operands(inst *x86asm.Inst, next uint64) (addresses [2]uint64) {
	for i, argument := range inst.Args[:len(addresses)] {
		switch argument := argument.(type) {
		case x86asm.Rel:
			addresses[i] = next + uint64(argument)
		case x86asm.Imm:
			addresses[i] = uint64(argument)
		case x86asm.Mem:
			if argument.Base == x86asm.RIP {
				addresses[i] = next + uint64(int32(argument.Disp))
			}
		}
	}
	return addresses
}

// skipFiller returns the address of the first instruction in code, past padding and the info table of a frame.
func (c *Code) skipFiller(code []byte, address uint64) (_ uint64, isFrame bool) {
	for len(code) > 0 {
		if address%word == 0 {
			if entry, ok := c.frameAt(code, address); ok {
				return entry, true
			}
		}
		const zero, breakpoint, noOperation, operandSize, segment, twoBytes = 0x00, 0xcc, 0x90, 0x66, 0x2e, 0x0f
		size := 1
		switch code[0] {
		case zero, breakpoint, noOperation:
		case operandSize:
			// It only lengthens what follows.
			rest := bytes.TrimLeft(code[:min(len(code), 2*word)], "\x66\x2e")
			if !bytes.HasPrefix(rest, []byte{noOperation}) && !bytes.HasPrefix(rest, []byte("\x0f\x1f")) {
				return address, false
			}
			if code[1] == segment {
				size = 2
			}
		case twoBytes:
			inst, err := x86asm.Decode(code, 64)
			if size = inst.Len; err != nil || inst.Op != x86asm.NOP {
				return address, false
			}
		default:
			return address, false
		}
		code, address = code[size:], address+uint64(size)
	}
	return address, false
}

// findReferences returns, in order, the earlier code and the data that code at an address may refer to. It goes by
// byte patterns, which is many times faster than decoding: a false match needs the exact address that is looked for.
func (c *Code) findReferences(code []byte, address uint64) (targets []uint64) {
	const shortJump, jump, modeAndBase, relativeToRIP, twoBytes, condition, jumpIf = 0xeb, 0xe9, 0xc7, 0x05, 0x0f, 0x0f, 0x80
	add := func(target uint64) {
		if target%word == 0 && target >= c.text.Start && target < address || c.data.Holds(target) {
			targets = append(targets, target)
		}
	}
	for i := 1; i < len(code); i++ {
		last := code[i-1]
		if last == shortJump {
			add(address + uint64(i+1) + uint64(int8(code[i])))
		}
		if i+4 > len(code) {
			continue
		}
		if last == jump || last&modeAndBase == relativeToRIP || last&^condition == jumpIf && code[max(i-2, 0)] == twoBytes {
			add(relative(address+uint64(i+4), code[i:]))
		}
		// Code that is placed freely starts near zero, where small numbers would pass for addresses.
		if c.fixed {
			add(uint64(u32(code[i:])))
		}
	}
	slices.Sort(targets)
	return slices.Clone(slices.Compact(targets))
}

// argumentOf returns the address that a short function passes to the first one that it calls, or zero.
func argumentOf(image Image, function uint64) (argument uint64) {
	const longest = 48
	code := image.Bytes(function, longest)
	for at := 0; at < len(code); {
		inst, ok := x86.Decode(code[at:])
		at += inst.Len
		source := operands(&inst, function+uint64(at))[1]
		_, loads := inst.Args[1].(x86asm.Mem)
		switch {
		case !ok:
			return 0
		case inst.Op == x86asm.CALL || inst.Op == x86asm.JMP:
			return argument
		case source == 0:
		case inst.Op == x86asm.MOV && loads:
			argument = pointerAt(image, source)
		case inst.Op == x86asm.MOV || inst.Op == x86asm.LEA:
			argument = source
		}
	}
	return 0
}
