package unwind

import (
	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Offsets in the Go runtime's g and m that have held since Go 1.18. bpf/golang.h takes the same steps.
const (
	gStackHigh = 8
	gM         = 48
	gSavedSP   = 56
	gSavedPC   = 64
	mG0        = 0
)

// savedRBPMask picks rbp out of a rule's saved registers.
const savedRBPMask = 15

// followGo steps a frame in which Go's runtime has changed stacks or faked a call.
func (w *walk) followGo(p *plan) stack.Reason {
	step, offset := pclntab.Step(p.rule.Operand), uint64(p.rule.Offset)
	r := chain{walk: w}
	cfa, goroutine := w.current.sp()+offset, uint64(0)
	switch step {
	case pclntab.Cgocall:
		cfa, goroutine = r.word(cfa), r.word(cfa+wordSize)
		if goroutine != 0 {
			cfa = r.word(goroutine+gStackHigh) - cfa
		}
		if cfa += wordSize; p.rule.Saved&savedRBPMask != 0 {
			cfa += wordSize
		}
	case pclntab.Morestack, pclntab.Systemstack:
		goroutine = r.word(r.machine() + offset)
		if r.failure == "" && goroutine == 0 {
			// The goroutine was preempted, and the thread has gone on into the scheduler.
			w.frame().Method = stack.ByGoRuntime
			return reachedFirstFrame
		}
		cfa = r.word(goroutine + gSavedSP)
	}
	switch {
	case r.failure != "":
	case step == pclntab.Morestack:
		// A stack that has moved has left the return address behind.
		*w.caller = state{}
		w.caller.set(stack.RSP, cfa, origin(goroutine+gSavedSP))
		w.caller.set(stack.RIP, r.word(goroutine+gSavedPC), origin(goroutine+gSavedPC))
	case step == pclntab.Systemstack:
		cfa += wordSize
		fallthrough
	default:
		r.failure = w.restore(p, cfa)
	}
	if r.failure != "" {
		return r.failure
	}
	w.caller.exact = step == pclntab.Injected
	if failure := w.checkCaller(); failure != "" {
		return failure
	}
	w.frame().CFA, w.frame().Method = cfa, stack.ByGoRuntime
	return ""
}

// chain reads words, and keeps the first failure.
type chain struct {
	walk    *walk
	failure stack.Reason
}

func (c *chain) word(address uint64) (value uint64) {
	if c.failure == "" {
		value, c.failure = c.walk.word(address)
	}
	return value
}

// machine finds the thread's m, from a frame at the base of its scheduler's stack. The running g is in r14, unless
// C or assembly has borrowed it, and in the thread's first variable, unless the linker put another there.
func (c *chain) machine() uint64 {
	w := c.walk
	inRegister, _ := w.top.Get(stack.R14)
	inVariable, _ := w.word(w.top.FSBase - wordSize)
	failure := stack.NoUnwindInfo
	for _, g := range [...]uint64{inRegister, inVariable} {
		try := chain{walk: w}
		m := try.word(g + gM)
		if base := try.word(try.word(m+mG0) + gSavedSP); try.failure == "" && base == w.current.sp() {
			return m
		}
		if try.failure == stack.StackCopyEnded {
			failure = try.failure
		}
	}
	c.failure = failure
	return 0
}
