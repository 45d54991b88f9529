package unwind

import (
	"errors"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// follow steps the current frame by a plan.
func (w *walk) follow(p *plan) stack.Reason {
	if isDeferred(p.rule) {
		w.deferred = p
		if outcome, claimed := w.offer(runtimes.Deferred); claimed {
			return outcome
		}
	}
	cfa, _, failure := w.evaluate(&p.cfa)
	if p.first {
		w.frame().CFA, w.frame().Method, w.frame().Exact = cfa, p.method(), w.frame().Exact || p.signal
		return reachedFirstFrame
	}
	if failure != "" {
		return failure
	}
	// A CFA in another register can be on another stack. One that follows from rsp cannot.
	if p.cfa.isFrom(stack.RSP) && !p.cfa.load && p.cfa.offset < 0 {
		return stack.BadUnwindInfo
	}
	if failure = w.restore(p, cfa); failure != "" {
		return failure
	}
	w.caller.exact = p.signal
	if w.marksFirstFrame() && !p.derived {
		failure = reachedFirstFrame
	} else if failure = w.checkCaller(); failure != "" {
		return failure
	} else if p.derived && !w.caller.exact && !w.isReturnAddress() {
		return stack.BadReturnAddress
	}
	frame := w.frame()
	frame.CFA, frame.Method, frame.Signal = cfa, p.method(), p.signal
	// No call precedes a trampoline, so it is named by its own first byte.
	frame.Exact = frame.Exact || p.signal
	return failure
}

// restore fills in the caller's registers.
func (w *walk) restore(p *plan, cfa uint64) stack.Reason {
	*w.caller = *w.current
	w.caller.known &= calleeSaved
	w.caller.set(stack.RSP, cfa, computed)
	w.caller.forget(1<<stack.RIP | p.lost)
	for i := range p.changes {
		c := &p.changes[i]
		value, from, failure := w.evaluate(&c.formula, cfa)
		switch {
		case c.target == stack.RBP && c.load && c.base != fromCFA && w.hasRestoredRBP(uint64(from), cfa):
		case failure == "":
			w.caller.set(c.target, value, from)
		case c.target == stack.RIP || c.target == stack.RSP:
			return failure
		case w.current.exact && c.base == fromCFA && uint64(from) < w.current.sp():
			// An epilogue has popped it, and a copy of the stack may begin at rsp.
			w.caller.known &^= 1 << c.target
		default:
			w.caller.forget(1 << c.target)
			if failure == stack.StackCopyEnded {
				w.caller.notCopied |= 1 << c.target
			}
		}
	}
	if !w.caller.held.has(stack.RIP) || !w.caller.held.has(stack.RSP) {
		return stack.BadUnwindInfo
	}
	if slot := uint64(w.caller.origins[stack.RIP]); cfa == w.current.sp() && slot == cfa-wordSize {
		// The frame is empty, and its return address would be dead memory below the stack.
		return stack.BadUnwindInfo
	}
	return ""
}

// evaluate works out a formula in the current frame. The CFA is given for all formulas but its own.
func (w *walk) evaluate(f *formula, cfa ...uint64) (value uint64, from origin, failure stack.Reason) {
	switch f.base {
	case fromCFA:
		value = cfa[0]
	case fromRegister:
		if value, failure = w.current.get(f.register); failure == "" && f.offset == 0 {
			from = w.current.origins[f.register]
		}
	case fromExpression:
		value, failure = w.runExpression(f.expression, cfa)
	default:
		failure = stack.BadUnwindInfo
	}
	if value += uint64(f.offset); failure == "" && f.load {
		from = origin(value)
		value, failure = w.word(value)
	}
	return value, from, failure
}

// stop carries a reason through the expression evaluator.
type stop stack.Reason

func (s stop) Error() string { return string(s) }

func (w *walk) runExpression(expression string, initial []uint64) (uint64, stack.Reason) {
	if w.expressions == nil {
		w.expressions = &dwarfexpr.Context{
			Register: func(number uint64) (uint64, error) {
				value, failure := w.current.get(stack.Register(min(number, uint64(registerCount))))
				if failure != "" {
					return 0, stop(failure)
				}
				return value, nil
			},
			Memory: func(address uint64, into []byte) error {
				if err := w.space.Read(address, into); err != nil {
					return stop(readFailure(err))
				}
				return nil
			},
		}
	}
	// The copy keeps the caller's arguments off the heap in the steps that need no expression.
	value, err := dwarfexpr.Value([]byte(expression), w.expressions, append([]uint64(nil), initial...)...)
	if reason, ok := errors.AsType[stop](err); ok {
		return 0, stack.Reason(reason)
	} else if err != nil {
		return 0, stack.BadUnwindInfo
	}
	return value, ""
}
