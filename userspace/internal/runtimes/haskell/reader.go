package haskell

import (
	"encoding/binary"
	"errors"

	"github.com/stackweave/stackweave/internal/elffile"
)

// errInconsistent means that memory does not hold what the runtime keeps there: it changed, or it is garbage.
var errInconsistent = errors.New("inconsistent Haskell heap")

// Memory is a process's address space.
type Memory interface {
	Read(address uint64, into []byte) error
	Executable(address uint64) bool
}

// reader keeps its first error, and gives zeros from then on.
type reader struct {
	memory  Memory
	err     error
	scratch [word]byte
}

func (r *reader) word(address uint64) uint64 {
	if r.err == nil {
		r.err = r.memory.Read(address, r.scratch[:])
	}
	if r.err != nil {
		return 0
	}
	return binary.LittleEndian.Uint64(r.scratch[:])
}

// require records errInconsistent unless ok, and reports whether all is well so far.
func (r *reader) require(ok bool) bool {
	if r.err == nil && !ok {
		r.err = errInconsistent
	}
	return r.err == nil
}

// attempt runs reads that may fail without harm.
func (r *reader) attempt(reads func()) error {
	before := r.err
	r.err = nil
	reads()
	err := r.err
	r.err = before
	return err
}

// maxText bounds a label, a module's name or a source span. Longer ones are cut.
const maxText = 1024

// text reads a C string, in aligned words so as never to touch the next page.
func (r *reader) text(address uint64) string {
	var text []byte
	for at := address &^ (word - 1); len(text) < maxText; at += word {
		value := r.word(at)
		for i := max(at, address) - at; i < word; i++ {
			c := byte(value >> (8 * i))
			if c == 0 {
				return string(text)
			}
			text = append(text, c)
		}
	}
	return string(text)
}

// image is a file's contents at the addresses that it states.
type image struct{ *elffile.File }

func (m image) Read(address uint64, into []byte) error {
	offset, loaded := m.OffsetOf(address)
	if !loaded {
		return errInconsistent
	}
	_, err := m.Reader.ReadAt(into, int64(offset))
	return err
}

func (image) Executable(uint64) bool { return false }
