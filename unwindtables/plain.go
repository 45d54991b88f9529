package unwindtables

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Nearly all FDEs are plain: a compiler wrote them, with a handful of instructions that give standard rules. This file
// compiles those several times faster than by way of rows, and leaves every other FDE to the general code.

const (
	plainEncoding = encodingPCRelative | (encodingSigned + 1)
	// The header is a length, a CIE pointer, a start, a size and the length of the augmentation data.
	plainHeaderSize = 17
	maxPlainSize    = 16 << 10
	maxPlainStates  = 8
)

// change is a packed rule, and the distance into its function from which it holds.
type change struct{ distance, rule uint64 }

func (c *cie) isPlain() bool {
	return c.codeAlignment == 1 && c.dataAlignment == -8 && c.returnColumn == rip && c.encoding == plainEncoding &&
		c.hasData && c.segmentSize == 0 && c.initial == frameRow(rsp, 8)
}

// compilePlain compiles the FDE that was located last and those that follow it in the index, for as long as they are
// plain and end by the offset limit. With fillGaps, no other source has rows for the code between them.
func (c *compiler) compilePlain(f *frames, limit uint64, fillGaps bool) {
	shift := c.segment.shift
	for i := f.entryIndex; i+1 < len(f.entries) && f.entries[i].start-shift == c.position; i++ {
		code, size := f.records.plain(f.entries[i])
		next := f.entries[i+1].start - shift
		if size == 0 || next > limit || next < c.position+size {
			return
		}
		var ok bool
		if c.changes, ok = plainChanges(c.changes[:0], code, size); !ok {
			return
		}
		if fillGaps && c.position+size < next {
			c.changes, size = append(c.changes, change{distance: size}), next-c.position
		}
		c.encoder.startFunction()
		c.encoder.setAll(c.position, c.changes)
		c.position += size
	}
}

// plain returns an FDE's instructions and the size of its function, or a size of zero unless its header is plain.
func (r *recordReader) plain(entry indexEntry) (code []byte, size uint64) {
	data, _ := r.window.at(r.section, entry.record, plainHeaderSize)
	if len(data) < plainHeaderSize {
		return nil, 0
	}
	length := 4 + uint64(binary.LittleEndian.Uint32(data))
	if r.work += min(length, maxPlainSize); length > maxPlainSize || r.work > maxWork {
		return nil, 0
	}
	if uint64(len(data)) < length {
		data, _ = r.window.at(r.section, entry.record, length)
	}
	if uint64(len(data)) < length {
		return nil, 0
	}
	c, err := r.recentCIE(entry.record + 4 - uint64(binary.LittleEndian.Uint32(data[4:])))
	start := r.section.address + entry.record + 8 + uint64(int32(binary.LittleEndian.Uint32(data[8:])))
	size, skipped := uint64(binary.LittleEndian.Uint32(data[12:])), plainHeaderSize+uint64(data[16])
	if err != nil || !c.plain || start != entry.start || size > math.MaxInt32 || data[16] >= 0x80 || skipped > length {
		return nil, 0
	}
	// The processor cannot predict how much padding there is, so it is dropped without a loop. One zero stays, which
	// may be an operand. An instruction that loses more is cut short, and so not plain.
	zeros := uint64(bits.LeadingZeros64(binary.LittleEndian.Uint64(data[length-8:])) / 8)
	return data[skipped:max(skipped, length-max(zeros, 1)+1)], size
}

// The fields of a packed rule.
const (
	offsetBits, kindBits = 1<<32 - 1, 0xff << 32
	packedSP, packedBP   = uint64(RuleSP) << 32, uint64(RuleBP) << 32
)

// savedShifts gives the place in a packed rule of each register's nibble, or zero.
var savedShifts = [64]uint8{rbp: 48, rbx: 52, r13: 56, r15: 60}

// plainChanges appends the rules of a function of some size, and reports whether its instructions were all plain.
func plainChanges(changes []change, code []byte, size uint64) (_ []change, ok bool) {
	var remembered [maxPlainStates]uint64
	var states int
	var distance uint64
	rule := packedSP | 8
	for {
		// Most rows are a short advance and a new offset.
		for len(code) > 2 && code[0]-cfaAdvance-1 < 0x3f && code[1] == cfaDefineOffset && code[2]-8 < 0x78 && uint32(rule) >= 8 {
			changes = append(changes, change{distance, rule})
			if distance += uint64(code[0] - cfaAdvance); distance >= size {
				return changes, true
			}
			rule, code = rule&^offsetBits|uint64(code[2]), code[3:]
		}
		// A prologue ends by saying where it has saved registers.
		for len(code) > 1 && code[0]&0xf0 == cfaOffset && code[0] != cfaOffset+rsp && code[1]-2 < maxSavedSlot {
			shift := savedShifts[code[0]&15] & 63
			mask := uint64(15) << shift &^ 15
			rule, code = rule&^mask|uint64(code[1]-1)<<shift&mask, code[2:]
		}
		// The end of the instructions advances to the end of the function.
		op, advance := byte(cfaAdvance), size
		if len(code) > 0 {
			op, advance, code = code[0], uint64(code[0]&0x3f), code[1:]
		}
		var operand uint64
		switch {
		case op&0xc0 == cfaAdvance:
		case op == cfaDefineOffset:
			if operand, code = plainNumber(code); operand == notPlain {
				return changes, false
			}
			rule = rule&^offsetBits | operand
			continue
		case op == cfaNop:
			continue
		case op&0xc0 == cfaOffset:
			operand, code = plainNumber(code)
			if operand < 2 || operand > maxSavedSlot+1 || op == cfaOffset+rsp || op == cfaOffset+rip {
				return changes, false
			}
			if shift := savedShifts[op&0x3f] & 63; shift != 0 {
				rule = rule&^(15<<shift) | (operand-1)<<shift
			}
			continue
		case op == cfaAdvance1 && len(code) >= 1:
			advance, code = uint64(code[0]), code[1:]
		case op == cfaAdvance2 && len(code) >= 2:
			advance, code = uint64(binary.LittleEndian.Uint16(code)), code[2:]
		case op == cfaRememberState && states < len(remembered):
			remembered[states], states = rule, states+1
			continue
		case op == cfaRestoreState && states > 0:
			rule, states = remembered[states-1], states-1
			continue
		default:
			if rule, code, ok = rarerChange(op, rule, code); !ok {
				return changes, false
			}
			continue
		}
		if rule&(kindBits|offsetBits&^7) == packedSP { // a CFA below rsp+8 has no standard rule
			return changes, false
		}
		if advance > 0 {
			changes = append(changes, change{distance, rule})
		}
		if distance += advance; distance >= size {
			return changes, true
		}
	}
}

// rarerChange runs an instruction that restores a register or moves the CFA to another, or that changes no rule.
func rarerChange(op byte, rule uint64, code []byte) (_ uint64, rest []byte, ok bool) {
	if op >= cfaRestore {
		if shift := savedShifts[op-cfaRestore]; shift != 0 {
			rule &^= 15 << shift
		}
		return rule, code, true
	}
	operand, code := plainNumber(code)
	switch {
	case op == cfaGNUArgumentsSize:
		return rule, code, operand != notPlain
	case op != cfaDefine && op != cfaDefineRegister:
		return 0, nil, false
	case operand == rsp:
		rule = rule&^kindBits | packedSP
	case operand == rbp:
		rule = rule&^kindBits | packedBP
	default:
		return 0, nil, false
	}
	if op == cfaDefine {
		operand, code = plainNumber(code)
		rule = rule&^offsetBits | operand
	}
	return rule, code, operand != notPlain
}

const notPlain = math.MaxUint64

// plainNumber reads an unsigned LEB128 number of one or two bytes, or gives notPlain.
func plainNumber(code []byte) (value uint64, rest []byte) {
	if len(code) > 0 && code[0] < 0x80 {
		return uint64(code[0]), code[1:]
	}
	if len(code) > 1 && code[1] < 0x80 {
		return uint64(code[0]&0x7f) | uint64(code[1])<<7, code[2:]
	}
	return notPlain, nil
}
