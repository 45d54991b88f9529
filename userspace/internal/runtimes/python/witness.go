package python

import (
	"bytes"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// nearBytes is the most that one piece holds. It is less than a page, so what lies between two fields can be read.
const nearBytes = 512

// witness is memory that remembers what was read from it. Nothing in a task counts its steps, and the addresses of
// coroutines are reused at once. So the only proof of a chain is that all of it is there at one moment.
type witness struct {
	process runtimes.Running
	fields  []field
	// said has the bytes of the fields, one after another. pieces cover them, in size bytes.
	said, copied []byte
	pieces       []runtimes.Piece
	size         int
}

// field is a part of the pieces.
type field struct{ offset, size int }

func (w *witness) reset() {
	w.fields, w.said, w.pieces, w.size = w.fields[:0], w.said[:0], w.pieces[:0], 0
}

// Read implements runtimes.Memory.
func (w *witness) Read(address uint64, into []byte) error {
	if err := w.process.Read(address, into); err != nil {
		return err
	}
	if n := len(w.pieces); n == 0 || address-w.pieces[n-1].Address >= nearBytes {
		w.pieces = append(w.pieces, runtimes.Piece{Address: address})
	}
	last := &w.pieces[len(w.pieces)-1]
	start, offset := w.size-last.Size, int(address-last.Address)
	last.Size = max(last.Size, offset+len(into))
	w.fields, w.said, w.size = append(w.fields, field{start + offset, len(into)}), append(w.said, into...), start+last.Size
	return nil
}

// confirms reports whether every field is still what it was.
func (w *witness) confirms() bool {
	w.copied = slices.Grow(w.copied[:0], w.size)[:w.size]
	if w.process.ReadTogether(w.pieces, w.copied) != nil {
		return false
	}
	said := w.said
	for _, f := range w.fields {
		if !bytes.Equal(said[:f.size], w.copied[f.offset:][:f.size]) {
			return false
		}
		said = said[f.size:]
	}
	return true
}
