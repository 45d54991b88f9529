package unwindtables

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/arch/x86/x86asm"
)

// Derive works a row out from the instructions, for code that has none. With exact, site is the offset of the next
// instruction to run; without, it is that of a return address less one. The row holds for that site alone.
// It returns ErrNoRow if the instructions do not tell.
func (f *File) Derive(site uint64, exact bool) (Row, error) {
	s, ok := f.segmentAt(site)
	if !ok {
		return Row{}, ErrNoRow
	}
	pc := site
	if !exact {
		pc++
	}
	a := analyses.Get().(*analysis)
	defer analyses.Put(a)
	a.begin(f, s)
	row, ok := a.derive(pc, exact)
	if !ok {
		return Row{}, ErrNoRow
	}
	row.Start, row.End, row.Derived = site, site+1, true
	return row, nil
}

func (a *analysis) derive(pc uint64, exact bool) (Row, bool) {
	if a.inTrampoline(pc, exact) {
		return signalRow(), true
	}
	if !exact && (a.endsContext(pc) || a.endsFiber(pc)) {
		row := endRow()
		row.Signal = true
		return row, true
	}
	row, exit := a.toReturn(pc, exact)
	ok := exit != nil
	if ok && exact && wholeRegister(exit.Args[0]) != noRegister {
		// A switch of fibers also leaves by a jump through a register. Its caller is on the stack that it came from.
		if entered, found := a.fromEntry(pc, exact); found && (!isOnStack(entered.CFA) || !isOnStack(row.CFA)) {
			return entered, true
		}
	}
	if ok && (!exact || row.CFA.Register != rbp || !a.savesAhead(pc)) {
		return row, true
	}
	// Within a prologue, slots that the epilogue finds through rbp may not have been filled yet.
	if entered, found := a.fromEntry(pc, exact); found && (!ok || entered.CFA == row.CFA) {
		return entered, true
	}
	return row, ok
}

func isOnStack(cfa Recipe) bool {
	return cfa.Kind == RegisterPlus && (cfa.Register == rsp || cfa.Register == rbp)
}

// savesAhead reports whether one of the next few instructions pushes a callee-saved register.
func (a *analysis) savesAhead(pc uint64) bool {
	const reach = 8
	for n, i := 0, a.at(pc); n < reach && i != nil && i.Op != x86asm.CALL && !endsFlow(i.Op); n, i = n+1, a.at(i.end()) {
		if i.Op == x86asm.PUSH && isCalleeSaved(wholeRegister(i.Args[0])) {
			return true
		}
	}
	return false
}

// inTrampoline reports whether pc is at a call of rt_sigreturn, within one, or in the system call itself.
func (a *analysis) inTrampoline(pc uint64, exact bool) bool {
	if a.trampolineLength(pc) > 0 {
		return true
	}
	const syscallLength, longest = 2, 9
	for back := uint64(1); exact && back <= longest; back++ {
		if length := a.trampolineLength(pc - back); length == back+syscallLength || length == back && a.skipPadding(pc) > pc {
			return true
		}
	}
	return false
}

// endsContext reports whether pc is where makecontext has a coroutine return to: code that takes rsp from rbx, and
// from there the context that comes next.
func (a *analysis) endsContext(pc uint64) bool {
	return bytes.HasPrefix(bytes.TrimPrefix(a.from(pc), endBranch), []byte("\x48\x89\xdc\x48\x8b\x3c\x24"))
}

// toReturn runs the code from pc to where the function leaves, and sees what it takes from the stack on the way.
// The exit is nil if there is no such place.
func (a *analysis) toReturn(pc uint64, exact bool) (row Row, exit *instruction) {
	start := path{machine: newMachine(), offset: pc}
	if !exact {
		start.call = a.callBefore(pc)
		start.clobber(start.call)
	}
	a.explore(start, func(p *path, i *instruction) action {
		if _, direct := i.target(); i.Op != x86asm.RET && (i.Op != x86asm.JMP || direct || a.isSwitch(p, i)) {
			return goOn
		}
		if left, found := a.rowAtExit(p, i); found {
			row, exit = left, i
			return stop
		}
		return dropPath
	})
	return row, exit
}

// callBefore returns the direct call that ends at a return address, or else a call of something unknown.
func (a *analysis) callBefore(pc uint64) *instruction {
	if call := a.at(pc - directCallLength); call != nil && call.Op == x86asm.CALL && call.end() == pc {
		return call
	}
	return &instruction{x86asm.Inst{Op: x86asm.CALL}, pc}
}

// rowAtExit reads the row off a path that has come to a return or an indirect jump.
func (a *analysis) rowAtExit(p *path, i *instruction) (row Row, ok bool) {
	operand, _ := i.Args[0].(x86asm.Mem)
	if operand.Base == x86asm.RIP && bytes.HasPrefix(a.before(i.offset, 6), []byte{0xff, 0x35}) {
		// The head of a PLT passes the resolver two words on the stack.
		p.registers[rsp].offset += 16
	} else if i.Op == x86asm.JMP && operand.Base != x86asm.RIP && p.registers[rsp] == initial(rsp) && !p.restored {
		// With no epilogue before it, a jump through a register may as well be a computed goto.
		return row, false
	}
	if i.Op == x86asm.JMP && p.registers[rsp].loads > 0 {
		// To load rsp and jump is to leave for some other frame, as longjmp, an exception and a loader do.
		return row, false
	}
	returnAddress := p.pop(i)
	cfa := p.registers[rsp]
	// A call leaves no room for itself only where the path has run on from it into another function.
	if p.hasDoubtfulSP && p.doubtfulSP.origin == cfa.origin && cfa.offset-p.doubtfulSP.offset <= 8 {
		return row, false
	}
	if row.CFA, ok = cfaRecipe(cfa); !ok {
		return row, false
	}
	for _, register := range calleeSaved {
		if p.registers[register] != initial(register) {
			row.Registers[register] = savedRecipe(p.registers[register], cfa)
		}
	}
	row.Registers[rip] = savedRecipe(returnAddress, cfa)
	onStack := row.Registers[rip] == Recipe{Kind: AtCFA, Offset: -8}
	if cfa.origin == initial(rsp).origin {
		return row, onStack && cfa.offset >= 8 || row.Registers[rip].Kind == RegisterPlus && cfa.offset == 0
	}
	return row, onStack
}

func cfaRecipe(cfa value) (Recipe, bool) {
	switch {
	case cfa.register >= rip:
	case cfa.loads == 0:
		return Recipe{Kind: RegisterPlus, Register: cfa.register, Offset: cfa.offset}, true
	case cfa.loads == 1 && cfa.offset >= 0:
		return Recipe{Kind: ExpressionValue, Expression: loadPlus(cfa.register, int64(cfa.offsets[0]), uint64(cfa.offset))}, true
	}
	return Recipe{}, false
}

// loadPlus returns the DWARF expression for *(register + offset) + addend.
func loadPlus(register uint8, offset int64, addend uint64) string {
	return registerPlus(register, offset) + string(binary.AppendUvarint([]byte{opDeref, opPlusUconst}, addend))
}

// savedRecipe says how to find a value that the function will give back to its caller.
func savedRecipe(v, cfa value) Recipe {
	if v.register >= rip || v.offset != 0 {
		return Recipe{Kind: Undefined}
	}
	if v.loads == 0 {
		return Recipe{Kind: RegisterPlus, Register: v.register}
	}
	v.loads--
	v.offset, v.offsets[v.loads] = int64(v.offsets[v.loads]), 0
	switch {
	case v.origin == cfa.origin:
		return Recipe{Kind: AtCFA, Offset: v.offset - cfa.offset}
	case v.loads == 0:
		return Recipe{Kind: AtExpression, Expression: registerPlus(v.register, v.offset)}
	}
	return Recipe{Kind: Undefined}
}
