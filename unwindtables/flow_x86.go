package unwindtables

import (
	"sync"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/cursor"
)

const (
	// maxSteps bounds the instructions that one derivation runs, and maxPathSteps those of one exploration.
	maxSteps     = 60_000
	maxPathSteps = 12_000
	maxCases     = 512
	// maxCaseDistance is how far from its jump a case of a switch can lie.
	maxCaseDistance = 1 << 20
)

// analysis follows the flow of control through code that has no CFI.
type analysis struct {
	*code
	decoded map[uint64]*instruction
	steps   int
	// calleeSteps counts apart the instructions that were read to learn whether a callee returns.
	calleeSteps int
	verdicts    map[uint64]verdict
}

// analyses lets the sites of a file share decoded instructions while they come in a burst, and holds nothing after.
var analyses = sync.Pool{New: func() any { return new(analysis) }}

// begin prepares for one site.
func (a *analysis) begin(f *File, s segment) {
	const maxKept = 16_000
	if a.code == nil || a.file != f || a.segment != s || len(a.decoded) > maxKept || a.calleeSteps > maxCalleeSteps {
		a.code, _ = f.codeAt(s.start)
		a.decoded, a.verdicts = map[uint64]*instruction{}, map[uint64]verdict{}
	}
	a.steps, a.calleeSteps = 0, 0
}

// at returns the instruction at an offset, or nil.
func (a *analysis) at(offset uint64) *instruction {
	i, seen := a.decoded[offset]
	if !seen {
		if decoded, ok := a.decode(offset); ok {
			i = &decoded
		}
		a.decoded[offset] = i
	}
	return i
}

// path is one way through the code.
type path struct {
	machine
	offset uint64
	// call is the call that the path has yet to come back from.
	call *instruction
	// doubts counts the steps that may have left the function: returns from calls that might never return, and
	// guesses at the cases of a switch.
	doubts int
	// doubtfulSP is the highest rsp at such a call, if hasDoubtfulSP.
	doubtfulSP    value
	hasDoubtfulSP bool
	// cloned says that the path has called clone and not yet branched on the result. inChild marks the child's branch.
	cloned, inChild bool
	// restored says that the last instruction popped a callee-saved register.
	restored bool
}

func (p *path) doubtCall() {
	sp := p.registers[rsp]
	if !p.hasDoubtfulSP || sp.origin == p.doubtfulSP.origin && sp.offset > p.doubtfulSP.offset {
		p.doubtfulSP, p.hasDoubtfulSP = sp, true
	}
	p.doubts++
}

// partFrom makes the path that of a new thread, which is on a stack of its own.
func (p *path) partFrom(parent *path, branch *instruction) {
	p.cloned, parent.cloned, p.inChild = false, false, true
	p.registers[rsp] = result(branch)
}

// action is what a visitor wants done with a path.
type action uint8

const (
	goOn action = iota
	dropPath
	stop
)

// explore visits each instruction that a path can reach, once, before it is run. It takes the paths that cross no
// call first, so an instruction is reached in the surest way that there is.
func (a *analysis) explore(start path, visit func(*path, *instruction) action) {
	visited := map[uint64]bool{}
	limit := min(a.steps+maxPathSteps, maxSteps)
	// Paths wait in later at a call or a guess, until those in now have run out.
	now, later := []path{start}, []path{}
	for len(now)+len(later) > 0 && a.steps < limit {
		if len(now) == 0 {
			now, later = append(now, later[0]), later[1:]
		}
		p := now[len(now)-1]
		now = now[:len(now)-1]
		for alive := !visited[p.offset] && a.comeBack(&p); alive && !visited[p.offset] && a.steps < limit; a.steps++ {
			visited[p.offset] = true
			i := a.at(p.offset)
			if i == nil {
				break
			}
			switch visit(&p, i) {
			case stop:
				return
			case dropPath:
				alive = false
			case goOn:
				alive = a.advance(&p, i, &now, &later)
			}
		}
	}
}

// comeBack returns from the path's call, and reports whether that can happen.
func (a *analysis) comeBack(p *path) bool {
	if p.call == nil {
		return true
	}
	verdict := a.verdictOfCall(p.call, 0)
	// Even a callee that can return may be known not to here, and then the next function follows.
	next := a.skipPadding(p.offset)
	padded, entry := next != p.offset, a.looksLikeEntry(next)
	if verdict == mayReturn || padded || entry {
		p.doubtCall()
	}
	p.call = nil
	return verdict != neverReturns && (!padded || !entry)
}

// advance runs an instruction, queues the other ways that lead on from it, and reports whether the path goes on.
func (a *analysis) advance(p *path, i *instruction, now, later *[]path) bool {
	target, direct := i.target()
	p.offset, p.restored = i.end(), i.Op == x86asm.POP && isCalleeSaved(wholeRegister(i.Args[0]))
	switch {
	case i.Op == x86asm.CALL:
		p.clobber(i)
		p.call = i
		*later = append(*later, *p)
		return false
	case i.Op == x86asm.JMP && direct:
		p.offset = target
	case i.Op == x86asm.JMP:
		a.queueCases(p, i, now, later)
		return false
	case direct:
		taken := *p
		taken.offset = target
		// A loop that probes a large frame is run only once, so the way out of it is given the rsp at which it ends.
		if p.probeEnd != noRegister && i.Op == x86asm.JNE {
			p.registers[rsp] = p.registers[p.probeEnd]
		} else if p.probeEnd != noRegister && i.Op == x86asm.JE {
			taken.registers[rsp] = p.registers[p.probeEnd]
		}
		p.probeEnd, taken.probeEnd = noRegister, noRegister
		if p.cloned && i.Op == x86asm.JNE {
			p.partFrom(&taken, i)
		} else if p.cloned && i.Op == x86asm.JE {
			taken.partFrom(p, i)
		}
		*now = append(*now, taken)
	case endsFlow(i.Op) || i.Op == x86asm.INT && i.Len == 1 || p.number.exitsAt(i):
		return false
	case i.Op == x86asm.SYSCALL:
		// Without a stack for the child, clone is fork.
		p.cloned = p.number == sysClone && p.registers[rsi] != initial(constant) || p.number == sysClone3
		p.run(i, a.segment.shift)
	default:
		p.run(i, a.segment.shift)
	}
	return true
}

// isSwitch reports whether an indirect jump goes through a jump table, and so stays in its function.
func (a *analysis) isSwitch(p *path, i *instruction) bool {
	return p.read(i, i.Args[0], a.segment.shift).register == caseLabel
}

// queueCases queues a path for each case that an indirect jump can lead to, if it goes through a jump table.
func (a *analysis) queueCases(p *path, i *instruction, now, later *[]path) {
	label := p.read(i, i.Args[0], a.segment.shift)
	if label.register != caseLabel {
		return
	}
	if label.offset == 0 {
		// The table's address was loaded before the path began. What follows the jump is most likely a case.
		if p.doubts++; !a.looksLikeEntry(a.skipPadding(p.offset)) {
			*later = append(*later, *p)
		}
		return
	}
	address, base, size := uint64(label.offset), uint64(label.offset), 4
	if label.offset < 0 {
		address, base, size = -address, 0, 8
	}
	count := uint64(min(max(p.limit, 0), maxCases-1) + 1)
	table := cursor.Cursor{Data: readLoaded(a.file.elf, address, count*uint64(size))}
	queued := map[uint64]bool{}
	for ; table.More(); a.steps++ {
		p.offset = base + uint64(table.Signed(size)) - a.segment.shift
		if p.offset-i.offset+maxCaseDistance > 2*maxCaseDistance || !a.holds(p.offset) {
			return
		}
		if !queued[p.offset] {
			queued[p.offset], *now = true, append(*now, *p)
		}
	}
}

func (a *analysis) skipPadding(offset uint64) uint64 {
	const mostPadding = 64
	for limit := offset + mostPadding; offset < limit; {
		i := a.at(offset)
		if i == nil || !i.isPadding() {
			break
		}
		offset = i.end()
	}
	return offset
}
