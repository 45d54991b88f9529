// Package runtimes is the seam between the native walk and the languages that need more than CFI. A runtime is one
// package below this one, one folder in bpf/runtime, and one line in package all. Nothing here or below does I/O of
// its own: a runtime is given a file's bytes and a reader of memory, and trusts neither.
package runtimes

import (
	"fmt"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Runtime is what one runtime adds to each stage. It leaves nil what it has no use for.
type Runtime struct {
	// Name is that of its package, and of its folder in bpf/runtime if it has one.
	Name string
	// Alias is another name by which the user may choose it, or empty.
	Alias string
	// Optional lets the user turn it off. The others are part of the native stack.
	Optional bool
	// OnDemand keeps an optional runtime out of the kernel until one of its files is met, unless a command is recorded.
	OnDemand bool
	// Sought has the kernel look for its file among a process's mappings, since that need not be on any stack.
	Sought bool

	// Recognise returns the copy of the runtime that a file holds, or nil. It sees every file as it is opened, so it
	// must refuse most in a few reads. An *Unread error says that the file holds a runtime whose functions cannot be
	// read. It may come with a build that serves the walk.
	Recognise func(*File) (Build, error)
	// Slow puts Recognise off until the file's frames are named. The kernel is then told nothing of the build.
	Slow bool
	// Constants returns values for the read-only variables of its kernel half.
	Constants func(Options) map[string]any

	// NewStepper returns the Go half of a walk through frames that continue the native stack.
	NewStepper func(Walk) Stepper
	// BadStack is the reason to give when its kernel half ends a walk with BAD_RUNTIME_STACK, if it has its own.
	BadStack stack.Reason
	// Kinds are the kinds of frame, besides script frames, that its kernel half makes.
	Kinds []source.FrameKind
	// Encode appends walked[i] as the kernel would have, if that is a frame of one of its Kinds.
	Encode func(frames []source.Frame, walked []stack.Frame, i int, in Encoder) (_ []source.Frame, claimed bool)

	// Rename may name a frame of one of its Kinds that symbols do not. The result is cached.
	// file is nil if it is no longer what was sampled.
	Rename func(frame source.Frame, location *stack.Location, file *File) *stack.Location
	// NameAddresses returns the source of names for a process's code that no file backs.
	NameAddresses func(Process) AddressNamer
	// Stitch edits a named stack that has a frame of its Kinds, or one in a file with a Build of it.
	// It must not go by the names in other files, whose locations may be deferred.
	Stitch func(*Stack, Options)

	// Allocator returns how to see what the runtime in a file allocates, or nil if the file does not hold it. It sees
	// each file of a recording of memory. An error says why a file that holds the runtime cannot be recorded.
	Allocator func(*File) (*Allocator, error)
	// WithoutAllocator takes its allocator's frames off a stack of memory, which has a leaf and keeps one.
	WithoutAllocator func([]*stack.Location) []*stack.Location

	// Scheduler returns how to read the green threads of the runtime in a file, or nil if the file does not hold it.
	Scheduler func(*File) (Scheduler, error)
	// Explain makes a wait what a profile shows. One that it leaves without a reason is left out.
	Explain func(*Wait)
}

// Options are the user's choices that runtimes heed.
type Options struct {
	// CostCentres shows the stack that a profiling build keeps, in place of the machine's.
	CostCentres bool
	// Plumbing keeps the frames that a compiled language's runtime pushes for itself.
	Plumbing bool
}

// File is a program or a library.
type File struct {
	Path string
	ELF  *elffile.File
	// Tables fails only if the file has changed or was closed.
	Tables func() (*unwindtables.File, error)
}

// Build is what a runtime has learned of its copy in one file. All processes that map the file share it, so it must be
// safe for concurrent use. It may be Described, Scripted or an Interpreter, each of which includes the one before.
type Build any

// Unread is the error for a runtime whose functions cannot be shown.
type Unread struct {
	// Runtime is such as "PyPy" or "Python 3.8", and Advice a clause that says why, or what helps.
	Runtime, Advice string
}

func (u *Unread) Error() string {
	return fmt.Sprintf("%s, whose functions are not shown: %s", u.Runtime, u.Advice)
}

// Found is what a file holds of one runtime: a build, the reason why its functions are not shown, or both.
type Found struct {
	// Number is the runtime's index in package all, by which the kernel knows it too.
	Number int
	Build  Build
	Unread *Unread
}
