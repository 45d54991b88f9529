package haskell

import (
	"encoding/binary"
	"testing"
)

// endlessTable has one bucket, whose chain of cells has no end. Each cell points at the same text, which has none either.
type endlessTable struct{}

func (endlessTable) Executable(uint64) bool { return false }

func (endlessTable) Read(address uint64, into []byte) error {
	const segment, text, cells, cellSize = 0x100, 0x1000, 0x10000, 32
	var value uint64
	switch {
	case address >= cells:
		value = [...]uint64{address, text, address - 2*word + cellSize, 0}[address%cellSize/word]
	case address >= text:
		value = 0x7878787878787878
	default:
		value = map[uint64]uint64{0: 1, 24: segment, segment: cells}[address]
	}
	binary.LittleEndian.PutUint64(into, value)
	return nil
}

func TestLabelsOfOneLongTextAreBounded(t *testing.T) {
	l := new(Build).newLister(endlessTable{})
	const room = 1 << 20
	l.readLabels(0, room)
	if size := len(l.labels) * maxText; l.err == nil || size < room/2 || size > room {
		t.Errorf("%d bytes of labels: %v", size, l.err)
	}
}
