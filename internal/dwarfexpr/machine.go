package dwarfexpr

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/stackweave/stackweave/internal/cursor"
)

// machine is the state of one evaluation. Its first error stays, and ends the run.
type machine struct {
	code    cursor.Cursor
	context *Context
	stack   []value
	// place is where the current piece is, if located; if not, the top of the stack is its address.
	place   Piece
	located bool
	pieces  []Piece
	err     error
	// A lenient machine goes on after a hook has failed, with lacking set until the end of the piece.
	lenient bool
	lacking error
}

func newMachine(code []byte, context *Context, initial []uint64) *machine {
	m := &machine{code: cursor.Cursor{Data: code}, context: context, stack: make([]value, 0, 4)}
	for _, bits := range initial {
		m.push(bits)
	}
	return m
}

func (m *machine) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

func (m *machine) run() {
	for steps := 0; m.err == nil && m.code.More(); steps++ {
		if steps == maxSteps {
			m.fail(errors.New("too many steps"))
			return
		}
		op := m.code.Byte()
		if !m.constant(op) && !m.fetch(op) && !m.shuffle(op) && !m.compute(op) && !m.describe(op) && !m.typed(op) {
			m.fail(fmt.Errorf("operation %#x: %w", op, errors.ErrUnsupported))
		}
		m.fail(m.code.Err())
	}
}

// runLocation leaves at least one piece, even after an error.
func (m *machine) runLocation() {
	if m.run(); len(m.pieces) == 0 {
		m.endPiece(0, 0)
	}
}

func (m *machine) push(bits uint64) { m.pushValue(value{bits: bits}) }

func (m *machine) pushValue(v value) {
	if len(m.stack) == maxStack {
		m.fail(errors.New("stack overflow"))
		return
	}
	m.stack = append(m.stack, v)
}

func (m *machine) peek(depth int) value {
	if depth >= len(m.stack) {
		m.fail(errors.New("stack underflow"))
		return value{}
	}
	return m.stack[len(m.stack)-1-depth]
}

func (m *machine) pop() value {
	top := m.peek(0)
	m.stack = m.stack[:max(0, len(m.stack)-1)]
	return top
}

// ask calls a hook, unless the run has already failed and the argument means nothing.
func (m *machine) ask(what string, hook func(uint64) (uint64, error), argument uint64) uint64 {
	if hook == nil {
		return m.askFor(what, nil)
	}
	return m.askFor(what, func() (uint64, error) { return hook(argument) })
}

func (m *machine) askFor(what string, hook func() (uint64, error)) uint64 {
	if m.fail(m.code.Err()); m.err != nil || m.lacking != nil {
		return 0
	}
	answer, err := uint64(0), ErrUnavailable
	if hook != nil {
		answer, err = hook()
	}
	if err != nil && m.lenient {
		m.lacking = err
	} else if err != nil {
		m.fail(fmt.Errorf("get %s: %w", what, err))
	}
	return answer
}

func (m *machine) load(address uint64, size byte) uint64 {
	return m.askFor("memory", func() (uint64, error) {
		var word [8]byte
		if m.context.Memory == nil {
			return 0, ErrUnavailable
		}
		if size == 16 { // for a float that was spilled from a vector register, clang gives that register's size
			size = 8
		} else if int(size) > len(word) {
			return 0, errors.ErrUnsupported
		}
		err := m.context.Memory(address, word[:size])
		return binary.LittleEndian.Uint64(word[:]), err
	})
}

// constant runs the operations that push a number which the file states.
func (m *machine) constant(op byte) bool {
	switch {
	case op >= opLit0 && op < opReg0:
		m.push(uint64(op - opLit0))
	case op >= opConst1u && op <= opConst8s:
		// They come in pairs, unsigned and signed, for 1, 2, 4 and 8 bytes.
		if size := 1 << ((op - opConst1u) / 2); op&1 == 0 {
			m.push(m.code.Unsigned(size))
		} else {
			m.push(uint64(m.code.Signed(size)))
		}
	case op == opConstu:
		m.push(m.code.ULEB())
	case op == opConsts:
		m.push(uint64(m.code.SLEB()))
	case op == opAddr:
		m.pushAddress(m.code.Unsigned(8))
	case op == opAddrx || op == opGNUAddrIndex:
		m.pushAddress(m.ask("indexed address", m.context.Indexed, m.code.ULEB()))
	case op == opConstx || op == opGNUConstIndex:
		m.push(m.ask("indexed constant", m.context.Indexed, m.code.ULEB()))
	default:
		return false
	}
	return true
}

// pushAddress relocates an address. Old compilers also use the same operation for a thread-local offset.
func (m *machine) pushAddress(address uint64) {
	if next := m.code.Rest(); len(next) == 0 || next[0] != opFormTLSAddress && next[0] != opGNUPushTLSAddress {
		address += m.context.Bias
	}
	m.push(address)
}

// fetch runs the operations that read the program's state.
func (m *machine) fetch(op byte) bool {
	c := m.context
	switch {
	case op >= opBreg0 && op < opRegx:
		m.push(m.ask("register", c.Register, uint64(op-opBreg0)) + uint64(m.code.SLEB()))
	case op == opBregx:
		m.push(m.ask("register", c.Register, m.code.ULEB()) + uint64(m.code.SLEB()))
	case op == opFbreg:
		m.push(m.askFor("frame base", c.FrameBase) + uint64(m.code.SLEB()))
	case op == opCallFrameCFA:
		m.push(m.askFor("CFA", c.CFA))
	case op == opDeref:
		m.push(m.load(m.pop().bits, 8))
	case op == opDerefSize:
		m.push(m.load(m.pop().bits, m.code.Byte()))
	case op == opFormTLSAddress || op == opGNUPushTLSAddress:
		m.push(m.ask("thread-local address", c.TLS, m.pop().bits))
	case op == opGNUParameterRef:
		m.push(m.ask("parameter", c.Parameter, m.code.Unsigned(4)))
	case op == opEntryValue || op == opGNUEntryValue:
		m.entryValue(m.code.Bytes(m.code.ULEB()))
	default:
		return false
	}
	return true
}

func (m *machine) entryValue(expression []byte) {
	bits := m.askFor("entry value", func() (uint64, error) {
		if m.context.EntryValue == nil {
			return 0, ErrUnavailable
		}
		return m.context.EntryValue(expression)
	})
	inner := cursor.Cursor{Data: expression}
	if op := inner.Byte(); op != opRegvalType && op != opGNURegvalType {
		m.push(bits)
		return
	}
	inner.ULEB()
	m.pushValue(m.withType(bits, inner.ULEB()))
}

// shuffle runs the operations on the stack's order and on the flow of control.
func (m *machine) shuffle(op byte) bool {
	switch op {
	case opDup:
		m.pushValue(m.peek(0))
	case opOver:
		m.pushValue(m.peek(1))
	case opPick:
		m.pushValue(m.peek(int(m.code.Byte())))
	case opDrop:
		m.pop()
	case opSwap:
		first, second := m.pop(), m.pop()
		m.stack = append(m.stack, first, second)
	case opRot:
		first, second, third := m.pop(), m.pop(), m.pop()
		m.stack = append(m.stack, first, third, second)
	case opSkip, opBra:
		distance := int(m.code.Signed(2))
		if op == opBra && m.pop().bits == 0 {
			break
		}
		if target := m.code.Position + distance; target >= 0 && target <= len(m.code.Data) {
			m.code.Position = target
		} else {
			m.fail(errors.New("branch out of the expression"))
		}
	case opNop, opGNUUninit:
	default:
		return false
	}
	return true
}

// describe runs the operations that say where a piece is.
func (m *machine) describe(op byte) bool {
	switch {
	case op >= opReg0 && op < opBreg0:
		m.place = Piece{Place: InRegister, Register: uint64(op - opReg0)}
	case op == opRegx:
		m.place = Piece{Place: InRegister, Register: m.code.ULEB()}
	case op == opImplicitValue:
		m.place = Piece{Place: InBytes, Bytes: m.code.Bytes(m.code.ULEB())}
	case op == opStackValue:
		m.place = Piece{Place: InBytes, Bytes: binary.LittleEndian.AppendUint64(nil, m.peek(0).bits)}
	case op == opImplicitPointer || op == opGNUImplicitPointer:
		m.place = Piece{Place: ImplicitPointer, Address: m.code.Unsigned(4), Offset: m.code.SLEB()}
	case op == opPiece:
		m.endPiece(8*m.code.ULEB(), 0)
		return true
	case op == opBitPiece:
		m.endPiece(m.code.ULEB(), m.code.ULEB())
		return true
	default:
		return false
	}
	m.located = true
	return true
}

func (m *machine) endPiece(bits, bitOffset uint64) {
	piece := m.place
	if !m.located && len(m.stack) > 0 {
		piece = Piece{Place: InMemory, Address: m.peek(0).bits}
	}
	if len(m.pieces) == maxPieces {
		m.fail(errors.New("too many pieces"))
	}
	piece.Bits, piece.BitOffset, piece.Err, m.lacking = bits, bitOffset, m.lacking, nil
	m.pieces = append(m.pieces, piece)
	m.place, m.located, m.stack = Piece{}, false, m.stack[:0]
}
