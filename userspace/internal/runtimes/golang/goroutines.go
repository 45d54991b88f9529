package golang

import (
	"errors"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// A goroutine's states have kept their numbers, since assembly and debuggers use them.
const (
	stateIdle, stateRunning, stateSyscall, stateWaiting, stateDead = 0, 2, 3, 4, 6
	stateLeaked, stateDeadExtra                                    = 10, 11
	// beingScanned is added to a state by the collector.
	beingScanned = 0x1000
)

// Goroutine is a copy of what the runtime keeps of one. A number that it does not keep is zero.
type Goroutine struct {
	ID, Parent uint64
	// State and WaitReason are in the runtime's words, or empty.
	State, WaitReason string
	// WaitSince is on the process's monotonic clock. The first collection to find the goroutine waiting sets it, to the
	// end of the collection before.
	WaitSince int64
	// GoPC is the return address in the go statement, and StartPC the start of the function that it called.
	GoPC, StartPC uint64
	// OnThread says that a thread runs it or its system call, and Locked that only one thread may.
	OnThread, Locked bool
	// Its stack lies from Low to High. PC, SP and BP are where it left off: SP is zero if unknown.
	Low, High, PC, SP, BP uint64
	// Stale says that it has gone on from there, unless its thread is in the scheduler.
	Stale bool
	// Stack is a copy from SP on. Cut says that a limit ended it before High.
	Stack []byte
	Cut   bool
}

// decoder has the layout of g in one process, and the names of its states and wait reasons.
type decoder struct {
	layout
	states, reasons []string
}

// list returns the array of pointers to all goroutines, those that have ended too. It only ever grows.
func (s *Scheduler) list(memory runtimes.Memory, bias uint64) (list, count uint64, _ error) {
	r := runtimes.Reader{Memory: memory}
	list, count = r.Word(s.allgs+bias), r.Word(s.allgs+bias+wordSize)
	if capacity := r.Word(s.allgs + bias + 2*wordSize); r.Err != nil || count > capacity {
		return 0, 0, errors.New("the runtime's list of them cannot be read")
	}
	return list, count, nil
}

func (s *Scheduler) newDecoder(memory runtimes.Memory, bias uint64) (*decoder, error) {
	d := &decoder{}
	if !slices.ContainsFunc(s.types, func(address uint64) (ok bool) {
		d.layout, ok = readLayout(memory, address+bias)
		return ok
	}) {
		return nil, errors.New("the runtime's description of them was not found")
	}
	for _, address := range s.tables {
		switch names := readNames(memory, address+bias); {
		case nameOf(names, stateIdle) == "idle" && nameOf(names, stateWaiting) == "waiting" && nameOf(names, stateDead) == "dead":
			d.states = names
		case nameOf(names, 0) == "" && slices.Contains(names, "chan receive"):
			d.reasons = names
		}
	}
	if d.states == nil {
		return nil, errors.New("the runtime's states are not the known ones")
	}
	return d, nil
}

func nameOf(names []string, number uint64) string {
	if number >= uint64(len(names)) {
		return ""
	}
	return names[number]
}

// decode fills in all of a goroutine but its stack from a copy of its g, and reports whether it has not ended.
func (d *decoder) decode(g *Goroutine, data []byte) (alive bool) {
	state := d.status.in(data) &^ beingScanned
	if state == stateIdle || state == stateDead || state == stateDeadExtra {
		return false
	}
	*g = Goroutine{
		ID: d.id.in(data), Parent: d.parent.in(data), State: nameOf(d.states, state),
		GoPC: d.goPC.in(data), StartPC: d.startPC.in(data), OnThread: d.m.in(data) != 0, Locked: d.lockedM.in(data) != 0,
		Low: d.stackLow.in(data), High: d.stackHigh.in(data), PC: d.pc.in(data), SP: d.sp.in(data), BP: d.bp.in(data),
	}
	if state == stateWaiting || state == stateLeaked {
		g.WaitReason = nameOf(d.reasons, d.waitReason.in(data))
	}
	if state == stateWaiting || state == stateLeaked || state == stateSyscall {
		g.WaitSince = int64(d.waitSince.in(data))
	}
	if sp := d.syscallSP.in(data); sp != 0 {
		g.PC, g.SP, g.BP = d.syscallPC.in(data), sp, d.syscallBP.in(data)
	} else {
		g.Stale = state == stateRunning
	}
	if g.SP < g.Low || g.SP >= g.High {
		g.SP = 0
	}
	return true
}
