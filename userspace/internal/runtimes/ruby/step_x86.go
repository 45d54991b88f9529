package ruby

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// jitWords is RUBY_JIT_WORDS.
const jitWords = 24

type stepper struct{ runtimes.Walk }

// Step leaves YJIT's code. Compiled methods jump to each other within one small native frame, which has nothing in it
// but saved registers.
func (w stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion != runtimes.NoFile {
		return "", false
	}
	in := w.Instance("ruby")
	if in == nil {
		return "", false
	}
	frames := *w.Frames()
	frame := &frames[len(frames)-1]
	bp, hasBP := frame.Registers.Get(stack.RBP)
	for slot := frame.SP | 8; slot-frame.SP < 8*jitWords; slot += 16 {
		word, _ := w.Word(slot)
		if !w.isJITReturn(in, word) {
			continue
		}
		// Such code keeps a frame pointer.
		if hasBP && bp-frame.SP < slot-frame.SP {
			break
		}
		w.NewCaller()
		w.SetCaller(stack.RSP, slot+8, 0)
		w.SetCaller(stack.RIP, word, slot)
		if hasBP {
			w.SetCaller(stack.RBP, bp, 0)
		}
		frame.CFA, frame.Method = slot+8, stack.ByRuntime
		return w.CheckCaller(false), true
	}
	return "", false
}

// isJITReturn reports whether a word leads back to a call through a pointer in the interpreter.
func (w stepper) isJITReturn(in *runtimes.Instance, word uint64) bool {
	b, ok := in.Build.(*build)
	if !ok || word-in.Bias < uint64(b.TextStart) || word-in.Bias >= uint64(b.TextEnd) {
		return false
	}
	r := runtimes.Reader{Memory: w.Walk}
	code := r.Word(word - 8)
	// The call is of two bytes, to a register, or of six, to a register plus a displacement.
	return code>>48&0xf8ff == 0xd0ff || code>>16&0xf8ff == 0x90ff
}
