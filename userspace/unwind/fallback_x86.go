package unwind

import (
	"bytes"
	"strings"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The frames that can be stepped with no knowledge of their code.
var (
	framePointerPlan = guessedPlan(stack.RBP, 2*wordSize, true)
	entryPlan        = guessedPlan(stack.RSP, wordSize, false)
	pushedPlan       = guessedPlan(stack.RSP, 2*wordSize, true)
)

func guessedPlan(base stack.Register, offset int64, savesRBP bool) *plan {
	row := unwindtables.Row{Derived: true}
	row.CFA = unwindtables.Recipe{Kind: unwindtables.RegisterPlus, Register: uint8(base), Offset: offset}
	row.Registers[stack.RIP] = unwindtables.Recipe{Kind: unwindtables.AtCFA, Offset: -wordSize}
	if savesRBP {
		row.Registers[stack.RBP] = unwindtables.Recipe{Kind: unwindtables.AtCFA, Offset: -2 * wordSize}
	}
	if base == stack.RBP {
		for _, r := range []stack.Register{stack.RBX, stack.R12, stack.R13, stack.R14, stack.R15} {
			row.Registers[r].Kind = unwindtables.Undefined
		}
	}
	return newPlan(row, nil)
}

// stepWithoutRow steps code that its file says nothing about, or nothing that makes sense.
func (w *walk) stepWithoutRow(in *code, why stack.Reason) stack.Reason {
	if w.isNewThread() {
		w.frame().Method = stack.ByInstructions
		return reachedFirstFrame
	}
	outcome := w.stepByInstructions(in)
	// A frame that reaches past the copy has its frame pointer there too, so rbp would skip it.
	if outcome == "" || outcome == reachedFirstFrame || outcome == stack.StackCopyEnded {
		return outcome
	}
	if outcome = w.stepByFramePointer(in); outcome == "" || outcome == stack.StackCopyEnded {
		return outcome
	}
	return why
}

// isNewThread reports whether the thread has just come out of clone on a stack of its own. For a few instructions only
// rax tells it from its parent, so no rule for the address can.
func (w *walk) isNewThread() bool {
	const (
		syscall, before, after = "\x0f\x05", 56, 7
		// mov eax, 435; mov eax, 56; and musl's xor eax, eax; mov al, 56, which comes earlier
		clone3, clone, shortClone = "\xb8\xb3\x01\x00\x00", "\xb8\x38\x00\x00\x00", "\x31\xc0\xb0\x38"
	)
	c := w.current
	// Without a stack in rsi, clone is fork.
	if !c.exact || !c.known.has(stack.RAX) || c.values[stack.RAX] != 0 || c.values[stack.RSI] == 0 {
		return false
	}
	buffer := make([]byte, before)
	if w.space.Read(c.pc()-before, buffer) != nil {
		return false
	}
	code := string(buffer)
	end := strings.LastIndex(code, syscall)
	if end < before-after-len(syscall) {
		return false
	}
	code = code[:end]
	code = code[strings.LastIndex(code, syscall)+1:]
	return strings.HasSuffix(code, clone3) || strings.HasSuffix(code, clone) || strings.Contains(code, shortClone)
}

// stepJIT steps code that no file backs. A leaf that leaves the stack alone has its return address on top. That word
// could be stale, so it must follow an indirect call in a file, and the walk from there must reach the first frame.
func (w *walk) stepJIT(in *code) stack.Reason {
	outcome := w.stepByFramePointer(in)
	if outcome == "" || !w.current.exact || w.sure > 0 {
		return outcome
	}
	if pc, _ := w.word(w.current.sp()); !w.followsIndirectCall(pc) || w.follow(entryPlan) != "" {
		return outcome
	}
	w.sure = len(w.frames)
	return ""
}

func (w *walk) followsIndirectCall(pc uint64) bool {
	const directCall, directCallLength = 0xe8, 5
	in, _ := w.code(pc - 1)
	opcode := w.buffer[:1]
	return in.Tables != nil && w.Cache.followsCall(&in, pc) && w.space.Read(pc-directCallLength, opcode) == nil && opcode[0] != directCall
}

func (w *walk) stepByInstructions(in *code) stack.Reason {
	p := w.Cache.derived(in, w.current.site(), w.current.exact)
	if p.failure != "" {
		return p.failure
	}
	return w.followGuess(p, in)
}

func (w *walk) stepByFramePointer(in *code) stack.Reason {
	const farthest = 64 << 20 // of a frame pointer from rsp
	p := w.planAtEdge()
	if p == nil {
		bp, failure := w.current.get(stack.RBP)
		if failure == stack.StackCopyEnded {
			return failure
		}
		if failure != "" || bp%wordSize != 0 || bp-w.current.sp() > farthest {
			return stack.NoUnwindInfo
		}
		p = framePointerPlan
	}
	outcome := w.followGuess(p, in)
	switch outcome {
	case "":
		w.frame().Method = stack.ByFramePointer
	case stack.BadReturnAddress, stack.StackUnreadable:
		return stack.NoUnwindInfo
	}
	return outcome
}

// planAtEdge recognises the first and last instructions of a function, where rbp is still, or again, the caller's.
func (w *walk) planAtEdge() *plan {
	const pushRBP, moveRSPToRBP, moveRSPToRBPReversed, ret, retAndPop = "\x55", "\x48\x89\xe5", "\x48\x8b\xec", 0xc3, 0xc2
	next := w.buffer[:4]
	if !w.current.exact || w.space.Read(w.current.pc(), next) != nil {
		return nil
	}
	if next[0] == ret || next[0] == retAndPop {
		return entryPlan
	}
	next, beforePush := bytes.CutPrefix(next, []byte(pushRBP))
	switch move := string(next[:3]); {
	case move != moveRSPToRBP && move != moveRSPToRBPReversed:
		return nil
	case beforePush:
		return entryPlan
	}
	return pushedPlan
}

// stepFromNowhere steps a frame that is not in code. A call through a bad pointer has left its return address on top.
func (w *walk) stepFromNowhere() stack.Reason {
	if !w.current.exact {
		return stack.BadReturnAddress
	}
	if w.follow(entryPlan) != "" {
		return stack.NoUnwindInfo
	}
	return ""
}

func (w *walk) followGuess(p *plan, in *code) stack.Reason {
	outcome := w.follow(p)
	// A rule that leads to another stack cannot be tried on a copy of this one. The kernel checks where it leads.
	elsewhere := outcome == stack.StackCopyEnded && p.rule.Kind == unwindtables.RuleRegister|unwindtables.RuleDerived
	if (outcome == "" || outcome == reachedFirstFrame || elsewhere) && w.Derived != nil && in.Tables != nil {
		w.Derived(w.current.site(), in.Mapping, p.rule)
	}
	return outcome
}

// isReturnAddress reports whether the caller that a guess has found is believable: it follows a call, or it is one of
// the addresses that the kernel or a runtime pushes by hand.
func (w *walk) isReturnAddress() bool {
	site := w.caller.site()
	in, _ := w.code(site)
	// Interpreters and deoptimisers push addresses of their own choosing.
	if in.Tables == nil || w.Cache.followsCall(&in, w.caller.pc()) {
		return true
	}
	p := w.Cache.stated(&in, site)
	if p.failure != "" {
		p = w.Cache.derived(&in, site, false)
	}
	return p.signal
}
