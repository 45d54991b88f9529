// Package luajit takes the walk through LuaJIT's compiled traces, which have neither CFI nor a frame pointer. Lua's
// functions are not read.
package luajit

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Runtime is LuaJIT 2.1.
var Runtime = runtimes.Runtime{
	Name: "luajit", Optional: true, OnDemand: true, Recognise: recognise,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return stepper{w} },
}

// A trace runs in the interpreter's frame, below which it saves r12 and r13 and spills at most 1 kB. That frame has the
// address of a lua_State, which has the address of the frame. No stale frame is pointed at so.
const (
	frameState, frameBytes = 16, 80
	stateFrame, frameFlags = 80, 3
	tries, alignment       = 72, 16
)

// saved is where the caller's registers are, from the interpreter's frame.
var saved = map[stack.Register]int64{
	stack.R12: -16, stack.R13: -8, stack.R14: 40, stack.R15: 48, stack.RBX: 56, stack.RBP: 64, stack.RIP: 72,
}

type build struct {
	runtimes.WithoutCode
	unused uint32
}

func (b *build) Description() any { return &b.unused }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	if _, found := file.ELF.Exports().Find("luaJIT_setmode"); !found {
		return nil, nil
	}
	return new(build), &runtimes.Unread{Runtime: "LuaJIT", Advice: "a build with LUAJIT_USE_PERFTOOLS names its compiled traces"}
}

type stepper struct{ runtimes.Walk }

// Step goes from a trace to the caller of the interpreter.
func (w stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion != runtimes.NoFile || w.Instance("luajit") == nil {
		return "", false
	}
	frames := *w.Frames()
	trace := &frames[len(frames)-1]
	frame, failure := w.findFrame(trace.SP)
	if frame == 0 {
		return failure, failure != ""
	}
	w.NewCaller()
	w.SetCaller(stack.RSP, frame+frameBytes, 0)
	for register, offset := range saved {
		if value, failure := w.Word(frame + uint64(offset)); failure == "" {
			w.SetCaller(register, value, frame+uint64(offset))
		}
	}
	trace.CFA, trace.Method = frame+frameBytes, stack.ByRuntime
	return w.CheckCaller(false), true
}

// findFrame returns zero if there is none, with a reason if a copy of the stack is too little to tell.
func (w stepper) findFrame(sp uint64) (_ uint64, failure stack.Reason) {
	for try := range uint64(tries) {
		frame := (sp+alignment-1)&^(alignment-1) + try*alignment
		state, _ := w.Word(frame + frameState)
		if caller, _ := w.Word(frame + frameBytes - 8); state == 0 || state%8 != 0 || !w.Executable(caller) {
			continue
		}
		if back, why := w.Word(state + stateFrame); back&^frameFlags == frame {
			return frame, ""
		} else if why == stack.StackCopyEnded {
			failure = why
		}
	}
	return 0, failure
}
