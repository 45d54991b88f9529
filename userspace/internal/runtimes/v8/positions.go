package v8

import "encoding/binary"

// sourcePosition is an offset in a script, and the number of the inlining whose script that is. Zero is neither.
type sourcePosition uint64

// offset is -1 if it is not known, as for a place in V8's own source.
func (p sourcePosition) offset() int {
	if p&1 != 0 {
		return -1
	}
	return int(p>>1&(1<<30-1)) - 1
}

// inlining is -1 for the function that has the frame.
func (p sourcePosition) inlining() int { return int(p>>31&(1<<16-1)) - 1 }

// positionTable is pairs of differences: of an offset in some code, and of the position that holds from there on.
type positionTable struct {
	bytes            []byte
	isCut, isFlagged bool
}

func (t positionTable) at(offset int) (position sourcePosition) {
	if offset < 0 {
		return 0
	}
	reached := -1 // which stands for a function's entry
	for rest := t.bytes; ; {
		step, n := binary.Uvarint(rest)
		change, m := binary.Varint(rest[max(n, 0):])
		if n <= 0 || m <= 0 {
			break
		}
		if step >>= 1; t.isFlagged {
			step >>= 1
		}
		if reached += int(int32(step)); reached > offset {
			return position
		}
		position, rest = position+sourcePosition(change), rest[n+m:]
	}
	if t.isCut {
		return 0
	}
	return position
}

const operandScales = 3

// baselineTable has the size of the prologue, and then that of the instructions for each bytecode.
type baselineTable struct{ steps, bytecode, sizes []byte }

// bytecodeAt returns the offset of the bytecode that an instruction was made for, or -1.
func (t baselineTable) bytecodeAt(offset int) int {
	const wide, extraWide = 0, 1 // prefixes
	kinds := len(t.sizes) / operandScales
	end, n := binary.Uvarint(t.steps)
	for at, rest := 0, t.steps; n > 0 && end <= uint64(offset) && at < len(t.bytecode); {
		rest = rest[n:]
		var step uint64
		if step, n = binary.Uvarint(rest); end+step > uint64(offset) {
			return at
		}
		scale := 0
		if prefix := t.bytecode[at]; (prefix == wide || prefix == extraWide) && at+1 < len(t.bytecode) {
			at, scale = at+1, int(prefix)+1
		}
		if int(t.bytecode[at]) >= kinds {
			break
		}
		at, end = at+int(t.sizes[scale*kinds+int(t.bytecode[at])]), end+step
	}
	return -1
}
