package runtimes

import (
	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// MaxGreenThreads bounds those that are followed in one process, and MaxGreenFrames the stack of one.
	MaxGreenThreads, MaxGreenFrames = 1 << 20, 4096
	// MaxLabels and MaxLabelBytes bound a context as the kernel does. MoreLabels names the label that tells of a cut.
	MaxLabels, MaxLabelBytes, MoreLabels = 8, 63, "[more]"
)

// Scheduler begins to follow the green threads of one process. bias plus a stated address is an address in it.
type Scheduler func(process Running, bias uint64) GreenThreads

// Running is a process that goes on while it is read.
type Running interface {
	// Memory may answer from what it has read since the last Forget.
	Memory
	Forget()
	// ReadTogether reads some pieces afresh, one after another into a buffer, as nearly at one moment as can be.
	ReadTogether(pieces []Piece, into []byte) error
	Executable(address uint64) bool
	// Walk walks a native stack from a return address. The frames are valid until the next walk.
	Walk(*stack.Registers) stack.Backtrace
	Options() Options
}

// Piece is a part of memory.
type Piece struct {
	Address uint64
	Size    int
}

// GreenThreads reads the threads that a runtime schedules itself, for the event parked.
type GreenThreads interface {
	// Discover gives the key of each thread that is new since the last call, the oldest first. Its cost should not grow
	// with the others.
	Discover(found func(key uint64)) error
	// Record returns the memory from which a look reads a thread's print, so that many can be fetched at once.
	Record(key uint64) (address uint64, size int)
	// Look returns the state of a thread. It reads no stack if the thread's print is the known one. The caller has
	// called Forget since the last look, and may have fetched the record since.
	Look(key, known uint64) Sight
}

// Dormant is the GreenThreads of a runtime in which most programs have none.
type Dormant interface {
	// IsDormant reports, in a few reads, that the process cannot have any yet.
	IsDormant() bool
}

// Glancer is the GreenThreads of a runtime whose records do not prove that a thread has stood still, so that each look
// costs as much as the first.
type Glancer interface {
	// Glance reports whether a thread's record is as it was when the thread had the known print.
	Glance(key, known uint64) bool
}

// GreenState is what a look has found.
type GreenState uint8

// The states.
const (
	// Unsure says that the thread moved while it was read.
	Unsure GreenState = iota
	// Unchanged says that it has not run since it had the known print.
	Unchanged
	// Unparked is running, ready to run, in a call that holds an OS thread, or kept for reuse.
	Unparked
	Parked
	// Ended says that the key is of no more use.
	Ended
)

// Sight is one look at a green thread.
type Sight struct {
	State GreenState
	// Print changes when the thread runs. It is never zero.
	Print uint64

	// The rest is set for a thread that is Parked. Reason is in the runtime's words.
	Reason string
	// Backtrace is valid until the next look. A frame that has a Location is not looked up, and its PC need only tell it
	// from others.
	stack.Backtrace
	// Clue is zero, or the address of code that is no frame and yet tells what the wait is for.
	Clue    uint64
	Context map[string]string
}

// Wait is a parked thread's stack once it has names.
type Wait struct {
	Reason string
	// Stack holds the leaf first.
	Stack []*stack.Location
	// Clue may be nil.
	Clue *stack.Location
}

// Scheduler returns that of the first runtime which finds its own in a file, or nil, and the runtime's number.
func (l List) Scheduler(file *File) (_ Scheduler, number int, err error) {
	defer elffile.Guard(&err)
	for number, r := range l {
		if r == nil || r.Scheduler == nil {
			continue
		}
		if found, err := r.Scheduler(file); found != nil || err != nil {
			return found, number, err
		}
	}
	return nil, 0, nil
}

// MixFrame adds a script frame to a hash. The result can be the PC of a frame that has a Location.
func MixFrame(hash uint64, frame source.ScriptFrame) uint64 {
	return Mix(Mix(hash, frame.Address), uint64(frame.Print)<<32|uint64(frame.Position))
}
