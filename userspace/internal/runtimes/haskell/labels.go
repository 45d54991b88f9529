package haskell

import (
	"debug/elf"

	"github.com/stackweave/stackweave/internal/elffile"
)

// maxTableBytes bounds our copy of a table of labels, whose entries could all point at one long text.
const maxTableBytes = 64 << 20

// findLabelTable returns the address that a file states for the variable in which versions before 9.6 keep the labels
// of threads, or zero. Before 9.2 only the debugging runtime has one.
func (b *Build) findLabelTable(file *elffile.File) uint64 {
	if b.atLeast(9, 6) || !b.atLeast(9, 2) && !b.Has("debug") {
		return 0
	}
	const maxSymbolBytes = 64 << 20
	for symbol := range file.SymbolsWithin(maxSymbolBytes) {
		if symbol.Name == "threadLabels" && elf.ST_TYPE(symbol.Info) == elf.STT_OBJECT {
			return symbol.Value
		}
	}
	return 0
}

func (l *lister) labelOf(id, fields uint64) string {
	if !l.ownLabels {
		return l.labels[id]
	}
	array := l.word(fields + threadLabel + l.shift)
	if array == 0 || l.typeOf(array) != byteArray {
		return ""
	}
	label := make([]byte, min(l.word(array+l.header+word), maxText))
	if l.memory.Read(array+l.header+2*word, label) != nil {
		return ""
	}
	return string(label)
}

// readLabels reads the hash table in which versions before 9.6 keep labels by thread id, into so many bytes.
func (l *lister) readLabels(table uint64, room int) {
	const directory, segmentSize, maxSegments, entryBytes = 24, 1024, 1024, 48
	sizes := l.word(table)
	buckets := min(uint64(uint32(sizes))+sizes>>32, segmentSize*maxSegments) // split + max
	l.labels = map[uint64]string{}
	for bucket := uint64(0); bucket < buckets && l.err == nil; bucket++ {
		segment := l.word(table + directory + bucket/segmentSize*word)
		for cell := l.word(segment + bucket%segmentSize*word); cell != 0; cell = l.word(cell + 2*word) {
			id := l.word(cell)
			if _, again := l.labels[id]; !l.require(!again && room > 0) {
				return
			}
			l.labels[id] = l.text(l.word(cell + word))
			room -= entryBytes + len(l.labels[id])
		}
	}
}
