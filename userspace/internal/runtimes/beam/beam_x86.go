// Package beam finds the ends of the stacks of Erlang's JIT. The frames between have frame pointers and names only
// under +JPperf.
package beam

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Runtime is BEAM, from OTP 25 on.
var Runtime = runtimes.Runtime{
	Name: "beam", Alias: "erlang", Optional: true, OnDemand: true, Recognise: recognise,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return &stepper{Walk: w} },
}

// framePointers is ERTS_FRAME_LAYOUT_FP_RA.
const framePointers = 1

// description is struct beam_build.
type description struct {
	// NormalExit holds the return address of an Erlang process's first function.
	NormalExit, FrameLayout uint32
	// These are the file offsets of erts_schedule. The loop that calls it runs no process, and its caller cannot be found.
	SchedulerStart, SchedulerEnd uint32
}

type build struct {
	runtimes.WithoutCode
	description
}

func (b *build) Description() any { return &b.description }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	exports := file.ELF.Exports()
	if _, found := exports.Find("enif_alloc_env"); !found {
		return nil, nil
	}
	unread := &runtimes.Unread{Runtime: "Erlang's BEAM", Advice: "+JPperf true names them, and makes their stacks whole"}
	exit, hasExit := exports.Find("beam_normal_exit")
	layout, hasLayout := exports.Find("erts_frame_layout")
	scheduler, hasScheduler := exports.Find("erts_schedule")
	if !hasExit || !hasLayout || !hasScheduler {
		return nil, unread
	}
	start, _ := file.ELF.OffsetOf(scheduler.Value)
	return &build{description: description{uint32(exit.Value), uint32(layout.Value), uint32(start), uint32(start + scheduler.Size)}}, unread
}

type stepper struct {
	runtimes.Walk
	hasChangedStacks bool
}

// Step also goes from the thread's stack, on which C is called, to that of the Erlang process.
func (w *stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion != runtimes.NoFile {
		return "", false
	}
	in := w.Instance("beam")
	if in == nil {
		return "", false
	}
	b, frames := in.Build.(*build), w.Frames()
	memory, last := runtimes.Reader{Memory: in.Memory}, len(*frames)-1
	frame := &(*frames)[last]
	if last > 0 && frame.PC == memory.Word(in.Bias+uint64(b.NormalExit)) {
		*frames = (*frames)[:last]
		return runtimes.FirstFrame, true
	}
	if last > 0 {
		// The runtime's code lies before its variables, so a callee below NormalExit is in its file.
		callee := (*frames)[last-1].PC
		if _, offset := w.FileAt(callee); callee-in.Bias < uint64(b.NormalExit) && offset >= uint64(b.SchedulerStart) && offset < uint64(b.SchedulerEnd) {
			return runtimes.FirstFrame, true
		}
	}
	const threadStackBytes = 1 << 20
	bp, _ := frame.Registers.Get(stack.RBP)
	if w.hasChangedStacks || bp == 0 || bp-frame.SP < threadStackBytes || memory.Uint32(in.Bias+uint64(b.FrameLayout)) != framePointers {
		return "", false
	}
	w.hasChangedStacks = true
	w.NewCaller()
	w.SetCaller(stack.RSP, bp+16, 0)
	for i, register := range []stack.Register{stack.RBP, stack.RIP} {
		value, failure := w.Word(bp + 8*uint64(i))
		if failure != "" {
			return failure, true
		}
		w.SetCaller(register, value, bp+8*uint64(i))
	}
	frame.CFA, frame.Method = bp+16, stack.ByFramePointer
	return w.CheckCaller(false), true
}
