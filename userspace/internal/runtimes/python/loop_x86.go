package python

import (
	"encoding/binary"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// span is a range of file offsets.
type span struct{ start, end uint64 }

func (s span) holds(offset uint64) bool { return offset-s.start < s.end-s.start }

// IsLoop is needed before 3.11, where nothing on the C stack marks a run, and for a broken chain.
func (b *build) IsLoop(offset uint64) bool {
	return slices.ContainsFunc(b.loop(), func(s span) bool { return s.holds(offset) })
}

// findLoop returns the loop, and the part of it that the compiler has moved away as cold. That part has no symbol in
// a stripped file. It is the function that the loop jumps into most, where a tail call would jump to a start.
func findLoop(file *runtimes.File) []span {
	const maxLoopBytes, fewestJumps = 1 << 20, 8
	symbol, found := file.ELF.Exports().Find(loopSymbol)
	start, loaded := file.ELF.OffsetOf(symbol.Value)
	if !found || !loaded {
		return nil
	}
	hot := span{start, start + symbol.Size}
	instructions, _ := file.ELF.Bytes(start, min(symbol.Size, maxLoopBytes))
	tables, err := file.Tables()
	if err != nil {
		return []span{hot}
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
	return []span{hot, cold}
}
