package unwind

import (
	"encoding/binary"
	"errors"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	wordSize = 8
	// maxComparisons bounds the search for loops. It allows some ten thousand changes of stack in one walk.
	maxComparisons = 1 << 26
	// framesRechecked is how many frames from before the current run an ordinary step is compared with.
	framesRechecked = 64
)

// The outcome of a step is a stack.Reason: empty if the step has set the caller, reachedFirstFrame at the true end of
// the stack, and otherwise why the walk must end.
const reachedFirstFrame = runtimes.FirstFrame

// walk is one walk in progress.
type walk struct {
	Options
	space  AddressSpace
	top    stack.Registers
	frames []stack.Frame

	// current and caller point into states, and change places after each step.
	current, caller *state
	states          [2]state
	// recent holds the last few mappings, the latest first.
	recent      [4]code
	comparisons int
	// beforeRun counts the frames that precede the current run of ordinary steps.
	beforeRun int
	// sure, unless zero, is how many frames stand if the walk does not reach the first frame.
	sure        int
	buffer      [wordSize]byte
	expressions *dwarfexpr.Context
	// steppers is made when a frame first needs a runtime. deferred is the plan of the frame that is offered as such.
	steppers []runtimes.Stepper
	deferred *plan
}

// code is a mapping, with what the cache holds of its file.
type code struct {
	Mapping
	answers *answers
}

func (c *code) holds(address uint64) bool { return address-c.Start < c.End-c.Start }

func (c *code) offset(address uint64) uint64 { return address - c.Start + c.Offset }

func (w *walk) run() stack.Reason {
	if !w.current.held.has(stack.RIP) || !w.current.held.has(stack.RSP) {
		return stack.NoUnwindInfo
	}
	for w.MaxFrames <= 0 || len(w.frames) < w.MaxFrames {
		w.frames = append(w.frames, stack.Frame{})
		frame := w.frame()
		frame.Registers.FSBase = w.top.FSBase
		w.current.describe(frame)
		if outcome := w.step(); outcome != "" {
			return outcome
		}
		w.current, w.caller = w.caller, w.current
	}
	return stack.TooDeep
}

// frame is the frame that is being stepped.
func (w *walk) frame() *stack.Frame { return &w.frames[len(w.frames)-1] }

// step finds the caller of the current frame, by the best method that its code allows.
func (w *walk) step() stack.Reason {
	in, mapped := w.code(w.current.site())
	switch {
	case !mapped:
		return w.stepFromNowhere()
	case in.Unreadable:
		return stack.FileUnreadable
	case in.Tables == nil:
		if outcome, claimed := w.offer(runtimes.NoFile); claimed {
			return outcome
		}
		if w.stepByWrittenTables() {
			return ""
		}
		return w.stepJIT(&in)
	}
	stated := w.Cache.stated(&in, w.current.site())
	if stated.failure == "" {
		outcome := w.follow(stated)
		// Hand-written CFI is sometimes wrong where the instructions are plain.
		if outcome == stack.BadUnwindInfo || outcome == stack.BadReturnAddress {
			if second := w.stepByInstructions(&in); second == "" || second == reachedFirstFrame {
				return second
			}
		}
		return outcome
	}
	if outcome, claimed := w.offer(runtimes.NoRow); claimed {
		return outcome
	}
	return w.stepWithoutRow(&in, stated.failure)
}

// code returns the executable mapping at an address. Most callers are in the same one as their callee.
func (w *walk) code(address uint64) (code, bool) {
	if w.recent[0].holds(address) {
		return w.recent[0], true
	}
	return w.otherCode(address)
}

func (w *walk) otherCode(address uint64) (code, bool) {
	for i := range w.recent {
		if w.recent[i].holds(address) {
			w.recent[0], w.recent[i] = w.recent[i], w.recent[0]
			return w.recent[0], true
		}
	}
	mapping, ok := w.space.Code(address)
	if !ok {
		return code{}, false
	}
	copy(w.recent[1:], w.recent[:])
	w.recent[0] = code{mapping, w.Cache.answersOf(mapping.Tables)}
	return w.recent[0], true
}

// word reads eight bytes, or gives the reason why a walk that needs them must end.
func (w *walk) word(address uint64) (uint64, stack.Reason) {
	if err := w.space.Read(address, w.buffer[:]); err != nil {
		return 0, readFailure(err)
	}
	return binary.LittleEndian.Uint64(w.buffer[:]), ""
}

func readFailure(err error) stack.Reason {
	if errors.Is(err, ErrNotCopied) {
		return stack.StackCopyEnded
	}
	return stack.StackUnreadable
}

// isProbeTrampoline reports whether an address starts a lone page of code that no file backs. That is where the kernel
// has a function under a return probe return to.
func (w *walk) isProbeTrampoline(address uint64) bool {
	const pageSize = 4096
	in, mapped := w.code(address)
	return mapped && in.Tables == nil && !in.Unreadable && in.Start == address && in.End == address+pageSize
}

// checkCaller accepts a caller that is in code and cannot lead the walk in a circle.
func (w *walk) checkCaller() stack.Reason {
	// A signal can interrupt a thread that has jumped to nowhere. After a guess, it is likelier that rsp is wrong.
	if _, mapped := w.code(w.caller.site()); !mapped {
		if !w.caller.exact && w.isProbeTrampoline(w.caller.pc()) {
			return stack.ReturnProbe
		}
		if guessed := len(w.frames) > 1 && w.frames[len(w.frames)-2].Method == stack.ByFramePointer; guessed || !w.caller.exact {
			return stack.BadReturnAddress
		}
	}
	// An ordinary step pops the return address, so a run of them ends with the stack's memory. It can still come back
	// to a frame from before the last step of another kind.
	earlier := w.frames[max(0, w.beforeRun-framesRechecked):w.beforeRun]
	if slot := uint64(w.caller.origins[stack.RIP]); slot < w.current.sp() || slot >= w.caller.sp() {
		if w.comparisons += len(w.frames); w.comparisons > maxComparisons {
			return stack.TooDeep
		}
		earlier, w.beforeRun = w.frames, len(w.frames)
	}
	for i := range earlier {
		if frame := &earlier[i]; frame.PC == w.caller.pc() && frame.SP == w.caller.sp() {
			return stack.BadUnwindInfo
		}
	}
	return ""
}
