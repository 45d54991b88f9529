package variables

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"math"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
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
	bits, skip uint64
	state      stack.ValueState
	data       []byte
	address    uint64
	// referent is set for a pointer that was optimised out although its target was not. Address is the offset in that.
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

// follow returns what a pointer points to.
func (a *activation) follow(pointer content) content {
	if p := pointer.first(); p != nil && p.referent != nil {
		d := a.function.module.declare(*p.referent, a.frame.Site()-a.bias)
		return a.locate(&d).plus(p.address)
	}
	data, state := a.read(pointer, 8*pointerSize)
	if state != stack.Known {
		return missing(state)
	}
	return inMemory(littleEndian(data))
}

// locate finds a variable in this activation.
func (a *activation) locate(d *declaration) content {
	switch {
	case d.constant.Present() && !d.location.Present():
		return constant(d.constant)
	case d.symbol != "":
		return a.locateGlobal(d.symbol)
	case len(d.expression) == 0:
		return missing(stack.OptimisedOut)
	}
	var afterCall []byte
	if !a.frame.Exact {
		afterCall = d.location.LocationAt(a.frame.PC - a.bias)
	}
	if a.function.unit.language == languageGo {
		return a.locateInGo(d, afterCall)
	}
	// GCC ends a register's range inside a call that destroys it. Clang does so only after the call.
	held := a.evaluate(d.expression, d.location.Holder(), a.function.unit.byGCC && bytes.Equal(afterCall, d.expression))
	if held.pieces[0].state == stack.OptimisedOut && d.role == stack.Parameter && dwarfexpr.IsEntryValue(afterCall) {
		held = a.evaluate(afterCall, d.location.Holder(), false)
	}
	return a.ifStored(d, held)
}

// ifStored doubts a variable that has one place in the frame for the whole function, until the prologue has ended.
func (a *activation) ifStored(d *declaration, held content) content {
	if address := held.address(); d.location.IsExpression() && address != 0 && address < a.frame.CFA && a.inPrologue() && !d.isStatic() {
		return missing(stack.Unavailable)
	}
	return held
}

// inPrologue reports whether a function has yet to store its arguments where unoptimised code keeps them.
// The prologue is the code with the source position of the first instruction.
func (a *activation) inPrologue() bool {
	lines := a.frame.Location.Lines
	if !a.frame.Exact || len(lines) != 1 {
		return false
	}
	first := a.function.module.dwarf.Describe([]uint64{a.function.start})[0].Lines
	return len(first) > 0 && first[0].Line == lines[0].Line && first[0].Column == lines[0].Column
}

func constant(v debuginfo.Value) content {
	const widest = 16
	data := v.Bytes
	if v.IsConstant() {
		data = make([]byte, widest)
		if v.IsNegative() {
			data = bytes.Repeat([]byte{0xff}, widest)
		}
		binary.LittleEndian.PutUint64(data, v.Number)
	} else if text := v.Text(); text != "" {
		data = append([]byte(text), 0)
	}
	if len(data) == 0 {
		return missing(stack.Unavailable)
	}
	return whole(piece{state: stack.Known, data: data})
}

// locateGlobal trusts only the program's symbols, since they take the place of a library's.
func (a *activation) locateGlobal(name string) content {
	m := a.function.module
	for _, symbol := range m.symbolsNamed(name) {
		if elf.ST_BIND(symbol.Info) != elf.STB_LOCAL && elf.ST_TYPE(symbol.Info) == elf.STT_OBJECT && m.isProgram() {
			return inMemory(symbol.Value + a.bias)
		}
	}
	return missing(stack.Unavailable)
}

func (a *activation) evaluate(expression []byte, unit debuginfo.Entry, vouched bool) content {
	var held content
	for _, located := range dwarfexpr.LocateEach(expression, a.context(unit, vouched)) {
		p := piece{bits: min(located.Bits, unbounded), skip: located.BitOffset, state: stack.Known, address: located.Address}
		switch {
		case located.Err != nil:
			p.state = stateOf(located.Err)
		case located.Place == dwarfexpr.InRegister:
			var err error
			p.data, err = a.register(located.Register, vouched)
			p.state = stateOf(err)
		case located.Place == dwarfexpr.InBytes && len(located.Bytes) > 0:
			p.data = located.Bytes
		case located.Place == dwarfexpr.ImplicitPointer:
			p.state, p.address = stack.OptimisedOut, uint64(located.Offset)
			if referent, ok := unit.InSection(located.Address); ok {
				p.referent = &referent
			}
		case located.Place != dwarfexpr.InMemory:
			p.state = stack.OptimisedOut
		}
		held.pieces = append(held.pieces, p)
	}
	if len(held.pieces) == 1 && held.pieces[0].bits == 0 {
		return whole(held.pieces[0])
	}
	return held
}
