package python

import (
	"encoding/binary"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// words is memory that holds zeros at all other addresses.
type words map[uint64]uint64

func (w words) Read(address uint64, into []byte) error {
	clear(into)
	copy(into, binary.LittleEndian.AppendUint64(nil, w[address]))
	return nil
}

func TestThreadInTwoInterpretersWaitsOnceForTheirGIL(t *testing.T) {
	const state, newer, older, frame, code, class, self = 0x1000, 0x2000, 0x3000, 0x4000, 0x5000, 0x6000, 0x7000
	b := &build{description: description{Runtime: state, Minor: 10, layout: layouts[flavour{minor: 10}].fixed}}
	memory := words{}
	set := func(object uint64, field uint16, value uint64) { memory[object+uint64(field)] = value }
	set(state, b.Interpreters, newer)
	set(newer, b.NextInterpreter, older)
	for _, interpreter := range []uint64{newer, older} {
		thread := interpreter + 0x800
		set(interpreter, b.Threads, thread)
		set(thread, b.ThreadID, self)
		set(thread, b.ThreadFrame, frame)
	}
	set(frame, b.FrameCode, code)
	set(code, b.ObjectType, class)
	set(class, b.TypeName+wordBytes, uint64(b.CodeInstructions))

	inFutex := stack.Registers{FSBase: self}
	inFutex.Set(stack.RIP, 0x400000)
	inFutex.Set(stack.RCX, 0x400000)
	inFutex.Set(stack.RDI, state+uint64(b.GILInRuntime))
	runs := b.Chain(&runtimes.Instance{Memory: memory}, &inFutex).Runs
	if len(runs) != 2 || len(runs[0].Frames) != 2 || runs[0].Frames[0].Address != waitingForGIL {
		t.Errorf("got %+v, want the wait before the first of two frames", runs)
	}
}
