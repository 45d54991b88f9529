package runtimes

import (
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// FirstFrame is the outcome of a step that finds the true end of the stack. Any other outcome is empty, for a step
// that has set the caller, or a reason to give.
const FirstFrame stack.Reason = "first frame"

// Occasion is why a stepper is offered a frame.
type Occasion uint8

// The occasions, which are HOOK_CLAIM, HOOK_ENTER and HOOK_FOLLOW in the kernel.
const (
	// NoRow is code in a file that says nothing about it.
	NoRow Occasion = iota
	// NoFile is code that a JIT has made.
	NoFile
	// Deferred is code whose rule leaves the step to a runtime.
	Deferred
)

// Stepper takes one walk through a runtime's frames.
type Stepper interface {
	// Step finds the caller of the walk's last frame, if that is the runtime's. It may add frames in between. To make
	// a frame a script frame, it sets its Runtime and its Location, from Instance.Locate.
	Step(Occasion) (outcome stack.Reason, claimed bool)
}

// Walk is a walk in Go, as a stepper sees it.
type Walk interface {
	Memory
	// Word reads eight bytes, or gives the reason why a walk that needs them must end.
	Word(address uint64) (uint64, stack.Reason)
	// ReadFailure returns the reason for an error of Read that is no fault of the target's, or else "".
	ReadFailure(error) stack.Reason
	Executable(address uint64) bool
	// FileAt returns the tables of the file whose code is at an address, or nil, and the offset in that file.
	FileAt(address uint64) (_ *unwindtables.File, offset uint64)
	// Instance returns the process's copy of a Scripted runtime, or nil.
	Instance(runtime string) *Instance
	Options() Options
	// Top is the thread's registers.
	Top() *stack.Registers
	// Frames is the walk so far. Its last frame is the one being stepped, and it may grow to MaxFrames.
	Frames() *[]stack.Frame
	MaxFrames() int

	// Rule is that of a Deferred frame, and FollowRule sets the caller from it and a CFA.
	Rule() unwindtables.Rule
	FollowRule(cfa uint64) stack.Reason
	// HasFunction reports whether the file knows the bounds of the function that is being stepped.
	HasFunction() bool
	// ReturnsBelow reports whether the frame's own instructions show a return address below an address.
	ReturnsBelow(address uint64) bool

	// NewCaller forgets what was set of the caller, and SetCaller sets one register. savedAt may be zero.
	NewCaller()
	SetCaller(register stack.Register, value, savedAt uint64)
	// CheckCaller accepts a caller that is in code and cannot lead in a circle. An exact one follows no call.
	CheckCaller(exact bool) stack.Reason
}

// Encoder turns the addresses of one process into frames.
type Encoder interface {
	Options() Options
	CodeFrame(address uint64) source.Frame
	// DataFrame is for static data. It gives a frame at an address if no file has it.
	DataFrame(address uint64) source.Frame
}
