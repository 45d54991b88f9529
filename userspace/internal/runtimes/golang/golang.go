// Package golang takes the steps at which Go's runtime changes stacks or fakes a call. Its other frames, and all their
// names, come from pclntab as C's do from DWARF. bpf/runtime/golang takes the same steps.
package golang

import (
	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Runtime is Go's.
var Runtime = runtimes.Runtime{
	Name: "golang", Recognise: recognise,
	Allocator: findAllocator, WithoutAllocator: withoutAllocator,
	Scheduler: watchScheduler, Explain: explain,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return stepper{w} },
}

// Offsets in the runtime's g and m that have held since Go 1.18.
const (
	gStackHigh = 8
	gM         = 48
	gSavedSP   = 56
	gSavedPC   = 64
	mG0        = 0
)

const (
	wordSize = 8
	// savedRBPMask picks rbp out of a rule's saved registers.
	savedRBPMask = 15
)

type stepper struct{ runtimes.Walk }

func (w stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion != runtimes.Deferred || w.Rule().Kind != unwindtables.RuleGo {
		return "", false
	}
	frames := *w.Frames()
	frame := &frames[len(frames)-1]
	cfa, outcome := w.findCaller(frame.SP)
	if outcome == "" || outcome == runtimes.FirstFrame {
		frame.CFA, frame.Method = cfa, stack.ByGoRuntime
	}
	return outcome, true
}

func (w stepper) findCaller(sp uint64) (cfa uint64, _ stack.Reason) {
	rule := w.Rule()
	step, offset := pclntab.Step(rule.Operand), uint64(rule.Offset)
	r := reader{walk: w}
	cfa, goroutine := sp+offset, uint64(0)
	switch step {
	case pclntab.Cgocall:
		cfa, goroutine = r.word(cfa), r.word(cfa+wordSize)
		if goroutine != 0 {
			cfa = r.word(goroutine+gStackHigh) - cfa
		}
		if cfa += wordSize; rule.Saved&savedRBPMask != 0 {
			cfa += wordSize
		}
	case pclntab.Morestack, pclntab.Systemstack:
		goroutine = r.word(r.machine(sp) + offset)
		if r.failure == "" && goroutine == 0 {
			// The goroutine was preempted, and the thread has gone on into the scheduler.
			return 0, runtimes.FirstFrame
		}
		cfa = r.word(goroutine + gSavedSP)
	}
	switch {
	case r.failure != "":
	case step == pclntab.Morestack:
		// A stack that has moved has left the return address behind.
		w.NewCaller()
		w.SetCaller(stack.RSP, cfa, goroutine+gSavedSP)
		w.SetCaller(stack.RIP, r.word(goroutine+gSavedPC), goroutine+gSavedPC)
	case step == pclntab.Systemstack:
		cfa += wordSize
		fallthrough
	default:
		r.failure = w.FollowRule(cfa)
	}
	if r.failure != "" {
		return 0, r.failure
	}
	return cfa, w.CheckCaller(step == pclntab.Injected)
}

// reader reads words, and keeps the first failure.
type reader struct {
	walk    runtimes.Walk
	failure stack.Reason
}

func (r *reader) word(address uint64) (value uint64) {
	if r.failure == "" {
		value, r.failure = r.walk.Word(address)
	}
	return value
}

// machine finds the thread's m, from a frame at the base of its scheduler's stack. The running g is in r14, unless
// C or assembly has borrowed it, and in the thread's first variable, unless the linker put another there.
func (r *reader) machine(sp uint64) uint64 {
	top := r.walk.Top()
	inRegister, _ := top.Get(stack.R14)
	inVariable, _ := r.walk.Word(top.FSBase - wordSize)
	failure := stack.NoUnwindInfo
	for _, g := range [...]uint64{inRegister, inVariable} {
		try := reader{walk: r.walk}
		m := try.word(g + gM)
		if base := try.word(try.word(m+mG0) + gSavedSP); try.failure == "" && base == sp {
			return m
		}
		if try.failure == stack.StackCopyEnded {
			failure = try.failure
		}
	}
	r.failure = failure
	return 0
}
