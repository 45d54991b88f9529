package unwind

import (
	"errors"
	"math"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/stack"
)

// isDeferred reports whether a runtime has to take the step. RuleGo is RULE_DEFERRED in the kernel.
func isDeferred(rule unwindtables.Rule) bool { return rule.Kind == unwindtables.RuleGo }

// offer lets each runtime claim the frame that is being stepped.
func (w *walk) offer(occasion runtimes.Occasion) (outcome stack.Reason, claimed bool) {
	if w.steppers == nil {
		for _, runtime := range all.List {
			if runtime.NewStepper != nil {
				w.steppers = append(w.steppers, runtime.NewStepper(seam{w}))
			}
		}
	}
	for _, stepper := range w.steppers {
		if outcome, claimed = stepper.Step(occasion); claimed {
			break
		}
	}
	return outcome, claimed
}

// stepByWrittenTables reports whether unwind information that a JIT has written leads to a caller.
func (w *walk) stepByWrittenTables() bool {
	host, ok := w.space.(interface {
		Unwound(address uint64) (runtimes.Unwound, bool)
	})
	if !ok {
		return false
	}
	written, found := host.Unwound(w.current.site())
	if !found {
		return false
	}
	in := code{Mapping{Start: written.Start, End: written.End, Offset: written.Offset, Tables: written.Tables}, w.Cache.answersOf(written.Tables)}
	stated := w.Cache.stated(&in, w.current.site())
	return stated.failure == "" && w.follow(stated) == ""
}

// seam is a walk as runtimes.Walk.
type seam struct{ w *walk }

func (s seam) Read(address uint64, into []byte) error     { return s.w.space.Read(address, into) }
func (s seam) Word(address uint64) (uint64, stack.Reason) { return s.w.word(address) }
func (s seam) Options() runtimes.Options                  { return runtimes.Options{CostCentres: s.w.CostCentres} }
func (s seam) Top() *stack.Registers                      { return &s.w.top }
func (s seam) Frames() *[]stack.Frame                     { return &s.w.frames }
func (s seam) Rule() unwindtables.Rule                    { return s.w.deferred.rule }
func (s seam) FollowRule(cfa uint64) stack.Reason         { return s.w.restore(s.w.deferred, cfa) }
func (s seam) NewCaller()                                 { *s.w.caller = state{} }

func (s seam) SetCaller(register stack.Register, value, savedAt uint64) {
	s.w.caller.set(register, value, origin(savedAt))
}

func (s seam) CheckCaller(exact bool) stack.Reason {
	s.w.caller.exact = exact
	return s.w.checkCaller()
}

func (s seam) ReadFailure(err error) stack.Reason {
	if errors.Is(err, ErrNotCopied) {
		return stack.StackCopyEnded
	}
	return ""
}

func (s seam) Executable(address uint64) bool {
	_, mapped := s.w.code(address)
	return mapped
}

func (s seam) FileAt(address uint64) (*unwindtables.File, uint64) {
	in, _ := s.w.code(address)
	return in.Tables, in.offset(address)
}

func (s seam) MaxFrames() int {
	if s.w.MaxFrames <= 0 {
		return math.MaxInt
	}
	return s.w.MaxFrames
}

// Instance finds none in an address space from outside this module, which cannot have the method.
func (s seam) Instance(name string) *runtimes.Instance {
	host, ok := s.w.space.(interface {
		Instance(runtime int) *runtimes.Instance
	})
	if !ok {
		return nil
	}
	return host.Instance(all.List.Number(name))
}

func (s seam) HasFunction() bool {
	in, _ := s.w.code(s.w.current.site())
	if in.Tables == nil {
		return false
	}
	_, _, known := in.Tables.FunctionAt(in.offset(s.w.current.site()))
	return known
}

// ReturnsBelow first looks for a return address on the stack, which is cheap but could find a stale one.
func (s seam) ReturnsBelow(bottom uint64) bool {
	w := s.w
	in, _ := w.code(w.current.site())
	// The last word is the padding that aligns a call.
	for at := w.current.sp(); at+wordSize < bottom && in.Tables != nil; at += wordSize {
		pc, _ := w.word(at)
		if caller, mapped := w.code(pc); mapped && caller.Tables != nil && w.Cache.followsCall(&caller, pc) {
			p := w.Cache.derived(&in, w.current.site(), w.current.exact)
			if p.failure != "" {
				return false
			}
			cfa, _, failure := w.evaluate(&p.cfa)
			return failure == "" && cfa < bottom
		}
	}
	return false
}
