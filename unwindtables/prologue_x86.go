package unwindtables

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// searchSizes are how far back a function's entry is looked for, in turn.
var searchSizes = [...]uint64{768, 12 << 10}

// candidate is a place where a function may start.
type candidate struct {
	offset uint64
	// unlikely says that it follows a call which may return, or is the head of a loop.
	unlikely bool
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
		candidates := a.candidates(site-min(size, site-a.segment.start), site)
		for _, unlikely := range []bool{false, true} {
			for _, c := range slices.Backward(candidates) {
				if c.offset >= tried || c.unlikely != unlikely {
					continue
				}
				if row, ok := a.runFrom(c.offset, pc, exact); ok {
					return row, true
				}
			}
		}
		if len(candidates) > 0 {
			tried = candidates[0].offset
		}
	}
	return Row{}, false
}

// candidates reads the code from start up to site in a straight line, which falls into step within a few instructions.
func (a *analysis) candidates(start, site uint64) (found []candidate) {
	const functionAlignment = 16
	jumpedTo, called := map[uint64]bool{}, map[uint64]bool{}
	var previous *instruction
	var number systemCall
	for offset, flowEnded := start, start == a.segment.start; offset <= site; {
		i := a.at(offset)
		// Linkers fill the space between sections with zeros.
		if i == nil || flowEnded && a.from(offset)[0] == 0 {
			offset, flowEnded, previous = offset+1, true, nil
			continue
		}
		if !i.isPadding() {
			afterCall := previous != nil && previous.Op == x86asm.CALL
			switch {
			case jumpedTo[offset] && !called[offset] && !a.looksLikeEntry(offset):
				// Earlier code leads here, so it is more likely inside a function.
			case flowEnded || afterCall && a.startsAfterCall(previous, i, called[offset]):
				found = append(found, candidate{offset, false})
			case afterCall && offset%functionAlignment == 0 && a.makesFrame(i):
				found = append(found, candidate{offset, true})
			}
			if target, direct := i.target(); direct {
				called[target], jumpedTo[target] = called[target] || i.Op == x86asm.CALL, true
			}
			flowEnded, previous, number = endsFlow(i.Op) || number.exitsAt(i), i, number.after(i)
		}
		offset = i.end()
	}
	for n, c := range found {
		found[n].unlikely = c.unlikely || jumpedTo[c.offset] && !called[c.offset] && !a.looksLikeEntry(c.offset)
	}
	return found
}

func (a *analysis) makesFrame(i *instruction) bool {
	return a.looksLikeEntry(i.offset) || i.Op == x86asm.SUB && wholeRegister(i.Args[0]) == rsp
}

// startsAfterCall reports whether the instruction that follows a call belongs to another function.
func (a *analysis) startsAfterCall(call, next *instruction, called bool) bool {
	padded := next.offset != call.end()
	return called || padded && a.looksLikeEntry(next.offset) || (padded || a.makesFrame(next)) && a.verdictOfCall(call, 0) == neverReturns
}

// runFrom returns the row at pc if entry leads there, and if the code makes sense as a function that starts there.
func (a *analysis) runFrom(entry, pc uint64, exact bool) (row Row, found bool) {
	sound := true
	a.explore(path{machine: newMachine(), offset: entry}, func(p *path, i *instruction) action {
		if sp := p.registers[rsp]; sp.origin == initial(rsp).origin && !a.fitsDepth(p, i, -sp.offset) {
			if sound = p.doubts > 0; sound {
				return dropPath
			}
			return stop
		}
		if exact && i.offset == pc || !exact && i.Op == x86asm.CALL && i.end() == pc {
			if row, found = rowSinceEntry(p.machine, i, exact); p.inChild {
				row, found = endRow(), true
			}
		}
		if found && p.doubts > 0 {
			return stop
		}
		return goOn
	})
	return row, found && sound
}

// fitsDepth reports whether a function can run an instruction with so many bytes of its own on the stack.
func (a *analysis) fitsDepth(p *path, i *instruction, depth int64) bool {
	switch {
	case i.Op == x86asm.RET:
		return depth == 0
	case i.Op == x86asm.CALL && depth%16 == 0:
		// Compilers leave the stack unaligned only for a callee that they can see.
		return depth > 0 && p.doubts == 0 || depth >= 0 && a.verdictOfCall(i, 0) == returns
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
