package source

import (
	"os"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

// UnsentStack is the id of the stack of a sample that the ring had no room for.
const UnsentStack = uint64(1)

// Stack is the result of a walk in the kernel, or what it takes to walk in user space.
type Stack struct {
	ID uint64
	// Frames holds the leaf first, and begins with KernelDepth frames in the kernel.
	Frames      []Frame
	KernelDepth int
	Incomplete  stack.Reason
	// Process is set if a frame has a meaning only there, or if there is a snapshot.
	Process uint64
	// HandedOver asks for the user stack to be walked from Snapshot.
	HandedOver bool
	Snapshot   *Snapshot
	// Script is nil unless there are script frames.
	Script *Script
}

// CopiedBytes is the size of the memory that came with the stack.
func (s *Stack) CopiedBytes() (bytes int) {
	if s.Snapshot != nil {
		bytes += s.Snapshot.Bytes
	}
	if s.Script != nil {
		bytes += s.Script.Code.Bytes
	}
	return bytes
}

// FreeCopies is for a stack that will not be finished again.
func (s *Stack) FreeCopies() {
	if s.Snapshot != nil {
		s.Snapshot.Free()
	}
	if s.Script != nil {
		s.Script.Code.Free()
	}
}

// Owner is a process between two changes of its name (or program or cgroup, if processes are described),
// or a thread; and in either case one context.
type Owner struct {
	ID, Process         uint64
	PID, TID, ParentPID int
	Name, ThreadName    string
	Cgroup              uint64
	Executable          FileID
	// Context is the labels that a runtime has given to the work in hand, or nil.
	Context map[string]string
}

// File is a file that a source has met for the first time.
type File struct {
	ID  FileID
	Key FileKey
	// The thread TID of process PID maps it from Start to End, which are zero if it is the process's executable.
	PID, TID   int
	Start, End uint64
	// Root is equal for processes with the same root directory.
	Root uint64
	// Path starts at the process's root, and MountPath at the root of its mount namespace.
	Path, MountPath string
	// Opened is the file, if the source has had to open it. Whoever receives the record closes it.
	Opened *os.File
}

// Flushed follows the records that were in the ring when Flush was called.
type Flushed struct{}

// Tally is the totals of one stack of one owner for one event. It is laid out as the kernel's.
type Tally struct {
	Stack, Owner, Value uint64
	Hits, Event         uint32
}

// Moment is when and in which thread a stack was taken. Only its time is set unless the recording is a trace.
type Moment struct {
	// Time is on the boot clock.
	Time       time.Duration
	TID, CPU   int
	ThreadName string
}

// Hit is one event of a trace, or a crash.
type Hit struct {
	Moment
	Tally
	// Signal is set for a crash.
	Signal syscall.Signal
	// Preempted and Woken are those of a sleep.
	Preempted bool
	Woken     Moment
	// OffCPU marks a whole Sleep.
	OffCPU bool
}

// Sleep is a stretch of time that a thread spends off a CPU.
type Sleep struct {
	Moment
	// Task stands for the thread.
	Task         uint64
	Owner, Stack uint64
	// End is zero while it lasts.
	End       time.Duration
	Preempted bool
	// Borrowed says that Stack is that of the thread's sleep before.
	Borrowed bool
	// Woken and Waker are the thread's last wake-up, if wakers are recorded. It may be from before the sleep.
	Woken Moment
	Waker Waker
}

// WakerKind is enum waker_kind of bpf/core/event_types.h, which says what each means.
type WakerKind uint32

// The kinds of waker. The last three stand in a waker's place.
const (
	WakerUnseen WakerKind = iota
	WakerTask
	WakerSender
	WakerTrap
	WakerInterrupt
	WakerOutside
	WakerKernelThread
	Queued
	Preempted
	StillAsleep
)

// Waker is what ended a sleep. Its owner and its stack are zero where it has none.
type Waker struct {
	Kind         WakerKind
	Owner, Stack uint64
}

// Split is a sleeper's stack together with a waker. Its ID takes a stack's place in a tally.
type Split struct {
	ID, Stack uint64
	Waker
}
