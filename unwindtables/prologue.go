package unwindtables

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// searchSizes are how far back a function's entry is looked for, in turn.
var searchSizes = [...]uint64{768, 12 << 10}

// candidate is a place where a function may start: one that the instruction before it does not run on to.
type candidate struct {
	offset uint64
	// suspect says that earlier code leads here, so that it is more likely inside a function.
	suspect bool
}

// fromEntry finds the entry of the function that holds pc, and runs the code from there. It serves where no return
// lies ahead: in endless loops, and before calls that never return.
func (a *analysis) fromEntry(pc uint64, exact bool) (Row, bool) {
	site := pc
	if !exact {
		site--
	}
	if start, _, ok := a.file.FunctionAt(site); ok {
		if row, ok := a.runFrom(start, pc, exact); ok {
			return row, true
		}
	}
	tried := pc + 1
	for _, size := range searchSizes {
		for _, c := range slices.Backward(a.candidates(site-min(size, site-a.segment.start), site)) {
			if c.offset >= tried || c.suspect {
				continue
			}
			if row, ok := a.runFrom(c.offset, pc, exact); ok {
				return row, true
			}
			tried = c.offset
		}
	}
	return Row{}, false
}

// candidates reads the code from start up to site in a straight line, which falls into step within a few instructions.
func (a *analysis) candidates(start, site uint64) (found []candidate) {
	jumpedTo, called := map[uint64]bool{}, map[uint64]bool{}
	var previous *instruction
	for offset, broken := start, start == a.segment.start; offset <= site; {
		i := a.at(offset)
		// Linkers fill the space between sections with zeros.
		if i == nil || broken && a.from(offset)[0] == 0 {
			offset, broken, previous = offset+1, true, nil
			continue
		}
		if !i.isPadding() {
			if broken || previous != nil && previous.Op == x86asm.CALL && a.startsAfterCall(previous, offset, called[offset]) {
				found = append(found, candidate{offset, jumpedTo[offset] && !called[offset] && !a.looksLikeEntry(offset)})
			}
			if target, direct := i.target(); direct {
				called[target], jumpedTo[target] = called[target] || i.Op == x86asm.CALL, true
			}
			broken, previous = endsFlow(i.Op), i
		}
		offset = i.end()
	}
	return found
}

// startsAfterCall reports whether the code that follows a call belongs to another function.
func (a *analysis) startsAfterCall(call *instruction, offset uint64, called bool) bool {
	padded := offset != call.end()
	if i := a.at(offset); !called && !a.looksLikeEntry(offset) && (i.Op != x86asm.SUB || whole(i.Args[0]) != rsp) && !padded {
		return false
	}
	return called || padded && a.looksLikeEntry(offset) || a.verdictOfCall(call, 0) == neverReturns
}

// runFrom returns the row at pc if entry leads there, and if the code makes sense as a function that starts there.
func (a *analysis) runFrom(entry, pc uint64, exact bool) (row Row, found bool) {
	sound := true
	a.explore(path{machine: newMachine(), offset: entry}, func(p *path, i *instruction) action {
		if sp := p.registers[rsp]; sp.origin == initial(rsp).origin && !a.fitsDepth(i, -sp.offset) {
			if sound = p.doubts > 0; sound {
				return dropPath
			}
			return stop
		}
		if exact && i.offset == pc || !exact && i.Op == x86asm.CALL && i.end() == pc {
			row, found = rowSinceEntry(p.machine, i, exact)
		}
		if found && p.doubts > 0 {
			return stop
		}
		return goOn
	})
	return row, found && sound
}

// fitsDepth reports whether a function can run an instruction with so many bytes of its own on the stack.
func (a *analysis) fitsDepth(i *instruction, depth int64) bool {
	switch {
	case i.Op == x86asm.RET:
		return depth == 0
	case i.Op == x86asm.CALL && depth%16 == 0:
		// Compilers leave the stack unaligned only for a callee that they can see.
		return depth > 0 || depth == 0 && a.verdictOfCall(i, 0) == returns
	}
	return depth >= 0
}

// rowSinceEntry reads the row off a machine that started at the function's entry.
func rowSinceEntry(m machine, i *instruction, exact bool) (Row, bool) {
	if !exact {
		m.clobber(i)
	}
	entrySP := initial(rsp)
	// A frame pointer holds on every path, even one that grows the frame.
	order := []uint8{rbp, rsp, rbx, r12, r13, r14, r15, r10, r11, rax}
	if m.registers[rbp] != entrySP.plus(-8) {
		order[0], order[1] = rsp, rbp
	}
	base := slices.IndexFunc(order, func(register uint8) bool { return m.registers[register].origin == entrySP.origin })
	if base < 0 {
		return Row{}, false
	}
	row := frameRow(order[base], 8-m.registers[order[base]].offset)
	for _, register := range calleeSaved {
		row.Registers[register] = m.recipeSinceEntry(register)
	}
	return row, true
}

// recipeSinceEntry prefers a register's slot to the register, which another path may have changed.
func (m *machine) recipeSinceEntry(register uint8) (recipe Recipe) {
	sp, changed := m.registers[rsp], m.registers[register] != initial(register)
	if changed {
		recipe.Kind = Undefined
	}
	for s := m.stores; s != nil; s = s.earlier {
		popped := sp.origin == s.address.origin && s.address.offset < sp.offset
		if s.value == initial(register) && s.address.origin == initial(rsp).origin && (changed || !popped) {
			recipe = Recipe{Kind: AtCFA, Offset: s.address.offset - 8}
		}
	}
	return recipe
}
