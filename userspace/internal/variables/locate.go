package variables

import (
	"bytes"
	"debug/elf"
	"encoding/binary"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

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
