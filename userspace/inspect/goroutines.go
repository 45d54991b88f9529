package inspect

import (
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/fold"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Goroutine is one that has not ended.
type Goroutine struct {
	ID uint64
	// State is the runtime's word, such as "running", "runnable", "syscall" or "waiting". WaitReason is the runtime's
	// too, such as "chan receive", or empty.
	State, WaitReason string
	// Waited is the runtime's reckoning, which is no finer than the time between two collections. Zero is unknown.
	Waited time.Duration
	// OSThread is the id of the thread that runs it or its system call, or zero.
	OSThread int
	// Locked says that it is locked to a thread, and System that the runtime started it and runs only its own code in it.
	Locked, System bool
	// CreatedBy is its go statement. It is nil for the main goroutine, and for one that C has called into.
	CreatedBy *stack.Location
	// Parent is the id of the goroutine that ran that statement, or zero. Go keeps it from 1.21 on.
	Parent uint64
	// See [Options.ShareFrames].
	stack.Backtrace

	// moved is how far its stack lies from the one that the frames describe.
	moved uint64
}

// OwnBacktrace returns the goroutine's backtrace with its own addresses, which Backtrace may lack under [Options.ShareFrames].
func (g *Goroutine) OwnBacktrace() *stack.Backtrace {
	if g.moved == 0 || len(g.Frames) == 0 {
		return &g.Backtrace
	}
	// Go's frames have fixed sizes, so two stacks with the same calls differ only in where they lie.
	own := stack.Backtrace{Frames: slices.Clone(g.Frames), Incomplete: g.Incomplete}
	last := &g.Frames[len(g.Frames)-1]
	low, high := g.Frames[0].SP-2*wordSize, max(last.SP, last.CFA)
	move := func(address uint64) uint64 {
		if address < low || address > high {
			return address
		}
		return address + g.moved
	}
	for i := range own.Frames {
		f := &own.Frames[i]
		for _, address := range [...]*uint64{&f.SP, &f.FP, &f.CFA, &f.PCFrom.Address, &f.SPFrom.Address, &f.FPFrom.Address} {
			*address = move(*address)
		}
		for _, register := range [...]stack.Register{stack.RSP, stack.RBP} {
			if value, known := f.Registers.Get(register); known {
				f.Registers.Set(register, move(value))
			}
		}
	}
	return &own
}

// GoroutineGroups returns the goroutines that have the same calls, state, wait reason and go statement.
// Each goroutine is in one group, and the groups are in the order of their first goroutines.
func (p *Process) GoroutineGroups() [][]*Goroutine {
	type traits struct {
		state, waitReason string
		locked, onThread  bool
		createdBy         *stack.Location
	}
	return fold.Threads(p.Goroutines, func(g *Goroutine) (*stack.Backtrace, traits) {
		return &g.Backtrace, traits{g.State, g.WaitReason, g.Locked, g.OSThread != 0, g.CreatedBy}
	})
}

// ByGoroutine returns the process with its goroutines in place of its threads, for [Tree] and [Profile].
// A process that has none is returned as it is.
func (p *Process) ByGoroutine() *Process {
	if len(p.Goroutines) == 0 {
		return p
	}
	view := *p
	view.Threads = make([]Thread, len(p.Goroutines))
	for i := range p.Goroutines {
		g := &p.Goroutines[i]
		view.Threads[i] = Thread{ID: int(g.ID), Name: g.Status(), State: g.State, Backtrace: g.Backtrace}
	}
	return &view
}

// Status is what Go prints after a goroutine's id: its wait reason, or else its state.
func (g *Goroutine) Status() string {
	switch {
	case g.WaitReason == "":
		return g.State
	case g.State != "waiting":
		return g.WaitReason + " (" + g.State + ")"
	}
	return g.WaitReason
}
