package runtimes

import (
	"encoding/binary"
	"slices"
)

// extent is a range of file offsets.
type extent struct{ start, end uint64 }

func (e extent) holds(offset uint64) bool { return offset-e.start < e.end-e.start }

// Extents is the code of a function, which may lie in several pieces.
type Extents []extent

// Holds reports whether a file offset is in the function.
func (es Extents) Holds(offset uint64) bool {
	return slices.ContainsFunc(es, func(e extent) bool { return e.holds(offset) })
}

// FindLoop returns an exported function, and the part of it that the compiler has moved away as cold. That part has no symbol in
// a stripped file. It is the function that the loop jumps into most, where a tail call would jump to a start.
func FindLoop(file *File, name string) Extents {
	const maxLoopBytes, fewestJumps = 1 << 20, 8
	symbol, found := file.ELF.Exports().Find(name)
	start, loaded := file.ELF.OffsetOf(symbol.Value)
	if !found || !loaded {
		return nil
	}
	hot := extent{start, start + symbol.Size}
	instructions, _ := file.ELF.Bytes(start, min(symbol.Size, maxLoopBytes))
	tables, err := file.Tables()
	if err != nil {
		return Extents{hot}
	}
	jumps, cold := map[extent]int{}, extent{}
	for at := 2; at+4 <= len(instructions); at++ {
		// Only a jump, or a conditional one, with a displacement of four bytes can reach so far.
		if instructions[at-1] != 0xe9 && (instructions[at-2] != 0x0f || instructions[at-1]&0xf0 != 0x80) {
			continue
		}
		target := start + uint64(at) + 4 + uint64(int32(binary.LittleEndian.Uint32(instructions[at:])))
		if hot.holds(target) {
			continue
		}
		if from, to, ok := tables.FunctionAt(target); ok && from != target {
			other := extent{from, to}
			if jumps[other]++; jumps[other] >= fewestJumps && jumps[other] > jumps[cold] {
				cold = other
			}
		}
	}
	return Extents{hot, cold}
}

// FindCallees returns the functions that the one at a stated address calls or jumps to.
func FindCallees(file *File, address uint64) (callees Extents) {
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
			callees = append(callees, extent{from, to})
		}
	}
	return callees
}
