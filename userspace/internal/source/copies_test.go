package source

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCopiesHoldExactlyWhatWasAdded(t *testing.T) {
	const size = 5 * chunkBytes
	memory := make([]byte, size)
	for i := range memory {
		memory[i] = byte(i*7 + i>>8)
	}
	rapid.Check(t, func(t *rapid.T) {
		var copies Copies
		defer copies.Free()
		var copied [size]bool
		span := func() (int, int) {
			start := rapid.IntRange(0, size-1).Draw(t, "start")
			return start, start + rapid.IntRange(0, min(size/4, size-start)).Draw(t, "length")
		}
		for range rapid.IntRange(1, 30).Draw(t, "turns") {
			start, end := span()
			lent := slices.Clone(memory[start:end])
			copies.Add(uint64(start), lent)
			clear(lent)
			copy(copied[start:], slices.Repeat([]bool{true}, end-start))

			start, end = span()
			read := make([]byte, end-start)
			if ok := copies.Read(uint64(start), read); ok == slices.Contains(copied[start:end], false) || ok && !bytes.Equal(read, memory[start:end]) {
				t.Fatalf("from %d to %d: %v, %v", start, end, ok, read)
			}
		}
	})
}
