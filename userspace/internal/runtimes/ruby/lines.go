package ruby

import (
	"encoding/binary"
	"math/bits"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	linesEntries, linesCount, linesIndex = 0, 16, 24
	entryBytes                           = 12
	// maxLineEntries and maxWords bound what is read of one sequence.
	maxLineEntries, maxWords = 1 << 18, 1 << 22

	// The index has a rank of 7 bits for each of the first offsets, 9 to a word. Then come blocks of 512 offsets: the rank
	// before the block, ranks of 9 bits for its words, and a bit for each offset at which an entry starts.
	directOffsets, directBytes = 54, 48
	blockOffsets, blockBytes   = 512, 80
	blockWordRanks, blockBits  = 8, 16
)

// lines has an entry for each stretch of instructions, and an index that says how many start at or before an offset.
type lines struct{ entries, index []byte }

// readLines returns an empty table if it cannot be read. Without it a frame still has its name.
func readLines(memory runtimes.Memory, address, words uint64) (l lines) {
	r := runtimes.Reader{Memory: memory}
	count := uint64(r.Uint32(address + linesCount))
	if count > maxLineEntries || words > maxWords {
		return lines{}
	}
	l.entries = r.Fill(r.Word(address+linesEntries), make([]byte, count*entryBytes))
	// A table of one entry has no index.
	if count > 1 {
		size := (words + 8) / 9 * 8
		if words >= directOffsets {
			size = directBytes + (words-directOffsets+blockOffsets-1)/blockOffsets*blockBytes
		}
		l.index = r.Fill(r.Word(address+linesIndex), make([]byte, size))
	}
	if r.Err != nil {
		return lines{}
	}
	return l
}

// at returns the line of the instruction at an offset, or zero.
func (l lines) at(offset uint64) int {
	rank := uint64(1)
	if len(l.entries) > entryBytes {
		rank = l.rank(offset)
	}
	if rank == 0 || rank > uint64(len(l.entries)/entryBytes) {
		return 0
	}
	return max(0, int(int32(binary.LittleEndian.Uint32(l.entries[(rank-1)*entryBytes:]))))
}

func (l lines) rank(offset uint64) uint64 {
	word := func(at uint64) uint64 {
		if at+8 > uint64(len(l.index)) {
			return 0
		}
		return binary.LittleEndian.Uint64(l.index[at:])
	}
	if offset < directOffsets {
		return word(offset/9*8) >> (offset % 9 * 7) & 0x7f
	}
	offset -= directOffsets
	block, nth := directBytes+offset/blockOffsets*blockBytes, offset%blockOffsets/64
	rank := uint64(uint32(word(block))) + uint64(bits.OnesCount64(word(block+blockBits+8*nth)<<(63-offset%64)))
	if nth > 0 {
		rank += word(block+blockWordRanks) >> (9 * (nth - 1)) & 0x1ff
	}
	return rank
}
