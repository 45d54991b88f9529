package haskell

import (
	"encoding/binary"
	"errors"
)

const word = 8

// Offsets from BaseReg, which points at the register table inside a capability.
const (
	capabilityBefore = 24
	baseCostCentres  = 864 // null unless the program was built for profiling
	baseThread       = 872
	baseRunningTask  = 928
	baseForeignCalls = 976
)

// profilingHeader is what a profiling build adds to each closure's header. The offsets below leave it out.
const profilingHeader = 16

// Offsets in a thread (TSO). Version 9.10 moves those from threadBlockedOn on by one word.
const (
	threadNext       = 16
	threadChunk      = 24
	threadWhatNext   = 32
	threadWhyBlocked = 34
	threadBlockedOn  = 40
	threadID         = 48
	threadCapability = 72
	threadLabel      = 88  // from 9.6 on
	threadAllocated  = 104 // one word later from 9.6 on
	threadCostCentre = 120 // one word later from 9.6 on
)

// Offsets in a chunk of a stack.
const (
	chunkWords  = 8
	chunkSP     = 16
	chunkFrames = 24
	chunkLimit  = 192 // where SpLim points
)

// Offsets in the record of a call into Haskell (InCall).
const (
	callThread     = 8
	callCapability = 16
	callTask       = 40
	callOuter      = 48
	callNext       = 64
)

// ErrInconsistent means that memory does not hold what the runtime keeps there: it changed, or it is garbage.
var ErrInconsistent = errors.New("inconsistent Haskell heap")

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

// require records ErrInconsistent unless ok, and reports whether all is well so far.
func (r *reader) require(ok bool) bool {
	if r.err == nil && !ok {
		r.err = ErrInconsistent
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
