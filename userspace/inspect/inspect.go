// Package inspect tells where every thread of a program is, with the arguments and variables of each call: in a live
// process, in a core file, or at the moment of a crash. It is the library form of "stackweave dump".
package inspect

import (
	"hash/maphash"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// Options say what an Inspector reads. The zero value reads symbolized backtraces.
type Options struct {
	// Arguments reads each call's parameters and return type, and Locals its variables.
	Arguments, Locals bool
	// SkipRepeats reads no variables in the middle of a recursion, more than 256 frames from both its ends.
	SkipRepeats bool
	// ShareFrames saves time and memory where Haskell threads or goroutines are many: those with the same calls all have
	// the frames of one of them, with its addresses. [HaskellThread.OwnBacktrace] and [Goroutine.OwnBacktrace] give their own.
	ShareFrames bool
	// WholeHeap searches a Haskell heap of any size for stuck threads. That takes a copy of it, in the pause.
	// Otherwise only a small process is searched.
	WholeHeap bool
	// Runtimes names the runtimes whose script frames are shown, such as "python". The default is all, and "none"
	// gives native stacks, and no goroutines.
	Runtimes []string
	// DebugDirs are searched for debug files before /usr/lib/debug.
	DebugDirs []string
	// DebuginfodWait is how long to wait in all for debug files from the servers in $DEBUGINFOD_URLS.
	DebuginfodWait time.Duration
}

// Process is a process at one instant.
type Process struct {
	PID  int
	Name string
	// Signal is the one that it is dying of, or nil.
	Signal *Signal
	// Threads are in order of creation.
	Threads []Thread
	// Haskell is nil unless the process runs GHC's runtime.
	Haskell *Haskell
	// Goroutines are by id. There are none unless the process runs Go's runtime.
	Goroutines []Goroutine
	// Pause is how long a live process was kept from running.
	Pause time.Duration
	// Notes are sentences about what is missing, such as a file that is gone or the end of a core.
	Notes []string
}

// InExec is the reason for a thread that sleeps halfway through an exec, and so has no stack.
const InExec stack.Reason = "in exec"

// Thread is an OS thread and its stack.
type Thread struct {
	ID int
	// Name is empty in a core, which doesn't keep it.
	Name string
	// State is what a thread of a live process was doing, such as "running" or "uninterruptible sleep".
	State string
	// Remark is what a runtime says of the thread, such as "holds the GIL". It may be empty.
	Remark string
	stack.Backtrace
}

// Signal is a signal that kills a process.
type Signal struct {
	Number syscall.Signal
	// Thread is the id of the thread that took it.
	Thread int
	// Cause explains the kernel's code for it, such as "address not mapped". It may be empty.
	Cause string
	// Fault says that an instruction raised the signal, and that Address is the faulting address.
	Fault   bool
	Address uint64
	// StackOverflow says that the address lies just off the end of the thread's stack.
	StackOverflow bool
	// Sender is the process that sent the signal, or zero.
	Sender int
}

// Inspector keeps the files that it has read, so that further processes cost less. It is not safe for concurrent use.
type Inspector struct {
	options  Options
	runtimes runtimes.List
	// cache owns the open files, and files has what this package adds to each.
	cache *naming.Files
	namer *naming.Namer
	files map[*naming.File]*file
	seed  maphash.Seed
	// embedded holds the files that were found within the files or the memory of the process being read.
	embedded []*file
	rows     unwind.Cache
	// root is that of the process being read, or nil.
	root *proc.Root
}

// New returns an Inspector, which must be closed.
func New(options Options) *Inspector {
	in := &Inspector{options: options, files: map[*naming.File]*file{}, seed: maphash.MakeSeed()}
	in.runtimes, _ = all.List.Only(options.Runtimes) // an unknown name selects nothing
	in.cache = naming.NewFiles(naming.Options{
		Runtimes: in.runtimes, Parallel: true, KeepDWARF: in.wantsVariables(),
		Symbols: symbolize.Options{DebugDirs: options.DebugDirs, Debuginfod: symbolize.NewDebuginfod(options.DebuginfodWait), Open: in.openInRoot},
	})
	in.namer = naming.NewNamer(in.cache, runtimes.Options{})
	return in
}

// Close closes the files. What the Inspector has returned stays valid.
func (in *Inspector) Close() {
	in.cache.Close()
	in.namer.Close()
}

func (in *Inspector) wantsVariables() bool { return in.options.Arguments || in.options.Locals }
