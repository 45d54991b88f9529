// Package dwarfexpr evaluates DWARF expressions and location descriptions for x86-64. It does no I/O of its own.
package dwarfexpr

import (
	"cmp"
	"errors"
	"fmt"
)

const (
	maxSteps  = 10_000
	maxStack  = 1024
	maxPieces = 1024
)

// ErrUnavailable says that an expression needs something that the context has no hook for.
var ErrUnavailable = errors.New("not available")

// Context supplies what an expression can ask for. Any hook may be nil. A hook's error is wrapped and returned.
type Context struct {
	// Register returns a register by its DWARF number; of a wider one, the low eight bytes.
	Register func(number uint64) (uint64, error)
	// Memory fills into from an address.
	Memory func(address uint64, into []byte) error
	// FrameBase returns the value of the function's DW_AT_frame_base.
	FrameBase func() (uint64, error)
	CFA       func() (uint64, error)
	// EntryValue returns what an expression, most often one register, gave when the function was entered.
	EntryValue func(expression []byte) (uint64, error)
	// Parameter returns the value passed for the parameter whose entry lies at an offset in the unit.
	Parameter func(offset uint64) (uint64, error)
	// TLS turns an offset in the module's thread-local block into an address.
	TLS func(offset uint64) (uint64, error)
	// Indexed returns an entry of the unit's part of .debug_addr.
	Indexed func(index uint64) (uint64, error)
	// BaseType describes the type whose entry lies at an offset in the unit. Without it, a typed value can be
	// passed along but not computed with.
	BaseType func(offset uint64) (Type, error)
	// Bias is added to each address that the expression states.
	Bias uint64
}

// Type is a base type. The zero value is DWARF's generic type, an integer of eight bytes.
type Type struct {
	Size          int
	Signed, Float bool
}

// Place says where a piece of an object is.
type Place uint8

// The places.
const (
	// Nowhere is the place of what was optimised out.
	Nowhere Place = iota
	InMemory
	InRegister
	// InBytes is for a value that is known but stored nowhere.
	InBytes
	// ImplicitPointer is a pointer that was optimised out, to an object that the entry at Address describes.
	ImplicitPointer
)

// Piece is the whole of an object or a part of it.
type Piece struct {
	Place    Place
	Address  uint64
	Register uint64
	Bytes    []byte
	// Offset is how far into its target an ImplicitPointer points.
	Offset int64
	// Bits is the size of the piece, or zero if it is the whole object. BitOffset counts from the start of the place.
	Bits, BitOffset uint64
	// Err is why the place is not known.
	Err error
}

// Value evaluates an expression on a stack that starts with the initial values, and returns the top of the stack.
// An expression that only names a register gives that register's value.
func Value(code []byte, context *Context, initial ...uint64) (uint64, error) {
	m := newMachine(code, context, initial)
	m.run()
	if m.err == nil && m.located && m.place.Place == InRegister {
		m.push(m.ask("register", context.Register, m.place.Register))
	}
	top := m.pop()
	if m.err != nil {
		return 0, fmt.Errorf("evaluate DWARF expression: %w", m.err)
	}
	return top.bits, nil
}

// LocateEach evaluates a location description. It returns at least one piece, lowest first. A hook's failure costs only
// the piece that needed it, and any other gives a single piece with the error.
func LocateEach(code []byte, context *Context) []Piece {
	m := newMachine(code, context, nil)
	m.lenient = true
	m.runLocation()
	if m.err != nil {
		return []Piece{{Err: cmp.Or(m.pieces[len(m.pieces)-1].Err, m.lacking, m.err)}}
	}
	return m.pieces
}

// locate is LocateEach where any failure costs all the pieces.
func locate(code []byte, context *Context) ([]Piece, error) {
	m := newMachine(code, context, nil)
	if m.runLocation(); m.err != nil {
		return nil, fmt.Errorf("evaluate DWARF location: %w", m.err)
	}
	return m.pieces, nil
}
