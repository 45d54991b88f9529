// Package unwind walks a thread's stack, given its registers and the means to read its memory. It does no I/O of its
// own, so the same walk serves a live process, a core file and a copy of the stack.
package unwind

import (
	"errors"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// ErrNotCopied is what an AddressSpace returns for memory that may well exist, but is not in its copy.
var ErrNotCopied = errors.New("memory is not in the copy")

// AddressSpace is the memory of the process whose stack is walked.
type AddressSpace interface {
	// Read fills into from an address, or fails. It must not keep into.
	Read(address uint64, into []byte) error
	// Code returns the executable mapping that holds an address.
	Code(address uint64) (Mapping, bool)
}

// Mapping is a range of executable memory.
type Mapping struct {
	// Offset is where Start lies in the file.
	Start, End, Offset uint64
	// Tables is nil for code that no ELF file backs, which is walked by frame pointers.
	Tables *unwindtables.File
	// Unreadable marks the mapping of a file that could not be read. A walk ends there.
	Unreadable bool
}

// Options adjust a walk. The zero value walks a stopped thread to its first frame.
type Options struct {
	// MaxFrames ends the walk as too deep after this many frames. Zero is no limit.
	MaxFrames int
	// FromCall says that the instruction pointer is a return address, as where another walker left off.
	FromCall bool
	// CostCentres shows the cost-centre stack of a Haskell program built for profiling, in place of its STG frames.
	CostCentres bool
	// Cache, if not nil, keeps rows from one walk to the next.
	Cache *Cache
	// Frames is storage to reuse for the result.
	Frames []stack.Frame
	// Derived, if not nil, is told each time that a frame in a file is stepped by a rule which the file does not
	// state. site is the frame's Site.
	Derived func(site uint64, in Mapping, rule unwindtables.Rule)
}

// Walk returns the frames of a thread, innermost first. It always ends, and gives no caller that it cannot vouch for:
// where it has to stop early, the backtrace says why.
func Walk(registers stack.Registers, space AddressSpace, options Options) stack.Backtrace {
	if options.Cache == nil {
		options.Cache = new(Cache)
	}
	w := &walk{Options: options, space: space, top: registers, frames: options.Frames[:0]}
	w.current, w.caller = &w.states[0], &w.states[1]
	w.current.load(&registers)
	w.current.exact = !options.FromCall
	reason := w.run()
	if reason == reachedFirstFrame {
		reason = ""
	} else if w.sure > 0 {
		w.frames, reason = w.frames[:w.sure], stack.NoUnwindInfo
		w.frame().CFA, w.frame().Method = 0, ""
	}
	return stack.Backtrace{Frames: w.frames, Incomplete: reason}
}
