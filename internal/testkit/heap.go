package testkit

import (
	"encoding/binary"
	"errors"
)

// Heap is memory in which every word is one of the fuzzer's bytes. An odd byte is a pointer back into the heap.
type Heap []byte

// HeapStart is the first address of a Heap.
const HeapStart = 1 << 20

func (h Heap) Read(address uint64, into []byte) error {
	if len(h) == 0 || address-HeapStart > 1<<16 {
		return errors.New("not mapped")
	}
	for i := range into {
		at := address - HeapStart + uint64(i)
		word := uint64(h[at/8%uint64(len(h))])
		if word%2 == 1 {
			word = HeapStart + word/2*8
		}
		into[i] = binary.LittleEndian.AppendUint64(make([]byte, 0, 8), word)[at%8]
	}
	return nil
}
