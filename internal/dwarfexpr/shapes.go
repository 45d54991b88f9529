package dwarfexpr

import (
	"bytes"

	"github.com/stackweave/stackweave/internal/cursor"
)

// IsStatic reports whether a location is that of a variable which outlives a call: a fixed address or a thread's own.
func IsStatic(code []byte) bool {
	if len(code) == 0 {
		return false
	}
	pieces, err := locate(code, &Context{Indexed: identity, TLS: identity})
	return err == nil && pieces[0].Place == InMemory
}

func identity(number uint64) (uint64, error) { return number, nil }

// IsEntryValue reports whether a location is just the value that a register had when the function was entered.
func IsEntryValue(code []byte) bool {
	c := cursor.Cursor{Data: code}
	op := c.Byte()
	c.Bytes(c.ULEB())
	return (op == opEntryValue || op == opGNUEntryValue) && bytes.Equal(c.Rest(), []byte{opStackValue})
}

// RegisterOf recognises an expression that names a register or, if indirect, that loads what a register points to.
func RegisterOf(code []byte) (register uint64, indirect, ok bool) {
	c := cursor.Cursor{Data: code}
	switch op := c.Byte(); {
	case op >= opReg0 && op < opBreg0:
		register = uint64(op - opReg0)
	case op == opRegx:
		register = c.ULEB()
	case op == opRegvalType || op == opGNURegvalType:
		register = c.ULEB()
		c.ULEB()
	case op >= opBreg0 && op < opRegx && c.SLEB() == 0:
		register = uint64(op - opBreg0)
		load := c.Byte()
		if load == opDerefSize {
			c.Byte()
		}
		return register, true, (load == opDeref || load == opDerefSize) && !c.More() && c.Err() == nil
	default:
		return 0, false, false
	}
	return register, false, !c.More() && c.Err() == nil
}
