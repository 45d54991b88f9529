package v8

import (
	"encoding/binary"
	"slices"
)

// Maglev keeps no table of positions, or one that passes over calls. But a call that can come back to deoptimised code
// has a safepoint with the number of an exit, and Node has V8 note each exit's position among the relocations.

// streamRelocations is where the object that holds the instructions points at their relocations.
const streamRelocations = 16

// hasExits is v8_has_exits. Maglev's kind follows the baseline compiler's, and Node turns it on from V8 13.
func (b *build) hasExits(code *compiled) bool {
	return code.kind == b.BaselineKind+1 && b.WrappedShared != 0
}

// readCalls returns the position of each such call, by the offset of its last byte.
func (h *heap) readCalls(code *compiled) map[int]sourcePosition {
	relocations, _ := h.bytes(h.field(code.header+1, streamRelocations), elements)
	// The safepoints come first among the tables that follow the instructions.
	safepoints := h.Fill(code.start+code.size, make([]byte, min(h.field32(code.object, h.CodeSize+4), copiedTableBytes)))
	if h.Err != nil {
		return nil
	}
	return callsOf(safepoints, exitsOf(relocations))
}

// exitsOf returns the position of each exit, by its number. Exits end the code and relocations are written backwards,
// so theirs come first: a number, a reason, an inlining and an offset, each followed by a step and by its mode.
func exitsOf(relocations []byte) map[int]sourcePosition {
	const exitBytes, inliningAt, offsetAt, nextMode = 21, 9, 15, 4
	exits := map[int]sourcePosition{}
	for exit := range slices.Chunk(relocations, exitBytes) {
		if len(exit) < exitBytes || exit[5] != exit[8]+nextMode || exit[8] != exit[14]+nextMode || exit[14] != exit[20]+nextMode {
			break
		}
		inlining, offset := binary.BigEndian.Uint32(exit[inliningAt:])+1, binary.BigEndian.Uint32(exit[offsetAt:])+1
		exits[int(binary.BigEndian.Uint32(exit))] = sourcePosition(uint16(inlining))<<31 | sourcePosition(offset<<2>>1)
	}
	return exits
}

// callsOf reads safepoints. The header gives their count and the widths of their fields: a return address, an exit's
// number, the return address that replaces the first once the code is deoptimised, a byte, and registers.
func callsOf(safepoints []byte, exits map[int]sourcePosition) map[int]sourcePosition {
	const countAt, widthsAt, headerBytes = 4, 8, 16
	if len(safepoints) < headerBytes || safepoints[widthsAt]&1 == 0 {
		return nil
	}
	count, widths := binary.LittleEndian.Uint32(safepoints[countAt:]), int(binary.LittleEndian.Uint16(safepoints[widthsAt:]))
	registers, address, number := widths>>1&7, widths>>4&7, widths>>7&7
	calls, rest := map[int]sourcePosition{}, safepoints[headerBytes:]
	take := func(width int) int {
		var bytes [word]byte
		rest = rest[copy(bytes[:width], rest):]
		return int(binary.LittleEndian.Uint64(bytes[:]))
	}
	for ; count > 0 && len(rest) >= 2*address+number+1+registers; count-- {
		// The last two are stored plus one.
		returnsTo, exit, replaced := take(address), take(number)-1, take(address)-1
		if position, found := exits[exit]; found {
			calls[returnsTo-1], calls[replaced-1] = position, position
		}
		rest = rest[1+registers:]
	}
	return calls
}
