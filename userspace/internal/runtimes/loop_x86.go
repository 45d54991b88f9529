package runtimes

import (
	"encoding/binary"
	"slices"
)

// span is a range of file offsets.
type span struct{ start, end uint64 }

func (s span) holds(offset uint64) bool { return offset-s.start < s.end-s.start }

// Spans is the code of a function, which may lie in several pieces.
type Spans []span

// Holds reports whether a file offset is in the function.
func (s Spans) Holds(offset uint64) bool {
	return slices.ContainsFunc(s, func(s span) bool { return s.holds(offset) })
}

// FindLoop returns an exported function, and the part of it that the compiler has moved away as cold. That part has no symbol in
// a stripped file. It is the function that the loop jumps into most, where a tail call would jump to a start.
func FindLoop(file *File, name string) Spans {
	const maxLoopBytes, fewestJumps = 1 << 20, 8
	symbol, found := file.ELF.Exports().Find(name)
	start, loaded := file.ELF.OffsetOf(symbol.Value)
	if !found || !loaded {
		return nil
	}
	hot := span{start, start + symbol.Size}
	instructions, _ := file.ELF.Bytes(start, min(symbol.Size, maxLoopBytes))
	tables, err := file.Tables()
	if err != nil {
		return Spans{hot}
	}
	jumps, cold := map[span]int{}, span{}
	for at := 2; at+4 <= len(instructions); at++ {
		if instructions[at-1] != 0xe9 && (instructions[at-2] != 0x0f || instructions[at-1]&0xf0 != 0x80) {
			continue
		}
		target := start + uint64(at) + 4 + uint64(int32(binary.LittleEndian.Uint32(instructions[at:])))
		if hot.holds(target) {
			continue
		}
		if from, to, ok := tables.FunctionAt(target); ok && from != target {
			other := span{from, to}
			if jumps[other]++; jumps[other] >= fewestJumps && jumps[other] > jumps[cold] {
				cold = other
			}
		}
	}
	return Spans{hot, cold}
}

// FindCallees returns the functions that the one at a stated address calls or jumps to.
func FindCallees(file *File, address uint64) (callees Spans) {
	const call, jump, callBytes, maxBytes = 0xe8, 0xe9, 5, 1 << 10
	tables, err := file.Tables()
	offset, loaded := file.ELF.OffsetOf(address)
	if err != nil || !loaded {
		return nil
	}
	start, end, _ := tables.FunctionAt(offset)
	instructions, _ := file.ELF.Bytes(start, min(end-start, maxBytes))
	for at := 0; at+callBytes <= len(instructions); at++ {
		if instructions[at] != call && instructions[at] != jump {
			continue
		}
		target := start + uint64(at) + callBytes + uint64(int32(binary.LittleEndian.Uint32(instructions[at+1:])))
		if from, to, ok := tables.FunctionAt(target); ok && from == target {
			callees = append(callees, span{from, to})
		}
	}
	return callees
}
