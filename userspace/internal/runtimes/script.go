package runtimes

import (
	"errors"
	"iter"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Described is a build that the kernel is told of. A file can have only one.
type Described interface {
	// Description points at a struct with the layout of NAME_build in the runtime's state.h.
	Description() any
}

// Scripted is a build whose frames name code objects in the process's heap.
type Scripted interface {
	Described
	// ReadCode reads a code object. It must fail if the object at the address does not have the wanted print.
	ReadCode(in *Instance, id source.CodeID) (Code, error)
}

// WithoutCode makes a build Scripted that has no script frames, but needs its Instance.
type WithoutCode struct{}

// ReadCode finds none.
func (WithoutCode) ReadCode(*Instance, source.CodeID) (Code, error) {
	return nil, errors.ErrUnsupported
}

// Code is what a code object says about itself. It does not refer to the process's memory, and should be Sized.
type Code interface {
	// Locate names a position in the code. It returns nil for a frame that the language's own backtrace hides.
	Locate(position uint32) *stack.Location
}

// Interpreter is a build that keeps a chain of frames beside the native stack.
type Interpreter interface {
	Scripted
	// Chain walks a stopped thread's chain, as the runtime's HOOK_CHAIN does.
	Chain(in *Instance, registers *stack.Registers) Chain
	// IsLoop reports whether a file offset is in the loop that runs frames. Only runs with no anchor need it.
	IsLoop(offset uint64) bool
}

// Chain is a thread's script frames.
type Chain struct {
	source.Chain
	// Remark says what else is known of the thread, such as "holds the GIL".
	Remark string
}

// Instance is a Scripted build as one process has loaded it.
type Instance struct {
	Number int
	Build  Scripted
	// Bias plus an address that the file states is an address in the process.
	Bias uint64
	// Memory answers from Copied where it can, and else from the process as it is now.
	Memory Memory
	// Copied is what the kernel copied with the stack, or nil.
	Copied *source.Copies
	Codes  *Codes
	// Noted is for a build that is no Interpreter. With a hand-over, its HOOK_CHAIN sends the script frames that the
	// kernel has identified, each as a run of one. They are here by their anchors.
	Noted map[uint64]source.ScriptFrame
	// ReadFile reads a file of at most so many bytes in the process's root, as its own user could. It may be nil.
	ReadFile func(path string, limit int64) ([]byte, error)
}

// Nameless is the location of a frame that cannot be named for certain.
func Nameless(frame source.ScriptFrame) *stack.Location {
	return &stack.Location{Kind: stack.Script, Address: frame.Address}
}

// Locations names the frames of a run that are not hidden, leaf first, with a marker for its gap if it has one.
func (in *Instance) Locations(run source.Run, elided *stack.Location) iter.Seq[*stack.Location] {
	return func(yield func(*stack.Location) bool) {
		for i := range len(run.Frames) + 1 {
			if i+1 == run.Elided && !yield(elided) || i == len(run.Frames) {
				return
			}
			frame := run.Frames[i]
			frame.Runtime = uint8(in.Number)
			if location := in.Locate(frame); location != nil && !yield(location) {
				return
			}
		}
	}
}
