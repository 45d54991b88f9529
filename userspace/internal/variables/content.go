package variables

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	pointerSize = 8
	// unbounded is the size in bits of a piece that is the whole object.
	unbounded = math.MaxUint64 >> 1
)

// content is where the bits of a value are: from an offset on, in a row of pieces. All counts are of bits. There is
// always a piece, and pieces are shared between contents, so they must not be changed.
type content struct {
	pieces []piece
	offset uint64
}

// piece has its bits in data, or else at an address, unless its state says that they are not known.
type piece struct {
	// bits is its size, and skip how many bits of the data or the memory come before it.
	bits, skip uint64
	state      stack.ValueState
	data       []byte
	address    uint64
	// referent is set for a pointer that was optimised out although its target was not.
	// Then address is an offset in the target.
	referent *debuginfo.Entry
}

func whole(p piece) content {
	p.bits = unbounded
	return content{pieces: []piece{p}}
}

func missing(state stack.ValueState) content { return whole(piece{state: state}) }
func inMemory(address uint64) content        { return whole(piece{state: stack.Known, address: address}) }

func (c content) plus(bytes uint64) content { return content{c.pieces, c.offset + 8*bytes} }

// address is zero unless the value lies in memory as a whole.
func (c content) address() uint64 {
	if p := &c.pieces[0]; len(c.pieces) == 1 && p.state == stack.Known && p.data == nil {
		return p.address + (p.skip+c.offset)/8
	}
	return 0
}

// first returns the piece in which the value begins, or nil.
func (c content) first() *piece {
	for i := range c.pieces {
		if c.offset < c.pieces[i].bits {
			return &c.pieces[i]
		}
		c.offset -= c.pieces[i].bits
	}
	return nil
}

func stateOf(err error) stack.ValueState {
	switch {
	case err == nil:
		return stack.Known
	case errors.Is(err, errOptimisedOut):
		return stack.OptimisedOut
	case errors.Is(err, ErrBadPointer):
		return stack.BadPointer
	}
	return stack.Unavailable
}

// read returns the first bits of a value, if all of them are known.
func (r *Reader) read(c content, bits uint64) ([]byte, stack.ValueState) {
	result, done, offset := make([]byte, (bits+7)/8), uint64(0), c.offset
	for i := 0; i < len(c.pieces) && done < bits; i++ {
		p := &c.pieces[i]
		if offset >= p.bits {
			offset -= p.bits
			continue
		}
		count, start := min(bits-done, p.bits-offset), p.skip+offset
		source, state := r.pieceBytes(p, start/8, (start%8+count+7)/8)
		if state != stack.Known {
			return nil, state
		}
		if (start|count|done)%8 == 0 {
			copy(result[done/8:], source)
		} else {
			for bit := range count {
				from, to := start%8+bit, done+bit
				result[to/8] |= source[from/8] >> (from % 8) & 1 << (to % 8)
			}
		}
		done, offset = done+count, 0
	}
	if done < bits {
		return nil, stack.OptimisedOut
	}
	return result, stack.Known
}

func (r *Reader) pieceBytes(p *piece, start, size uint64) ([]byte, stack.ValueState) {
	switch {
	case p.state != stack.Known:
		return nil, p.state
	case p.data == nil:
		data := make([]byte, size)
		return data, stateOf(r.Read(p.address+start, data))
	case start+size > uint64(len(p.data)):
		return nil, stack.Unavailable
	}
	return p.data[start : start+size], stack.Known
}

func littleEndian(data []byte) uint64 {
	var word [8]byte
	copy(word[:], data)
	return binary.LittleEndian.Uint64(word[:])
}
