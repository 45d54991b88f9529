package collector

import (
	"maps"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/finish"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxHeldBytes of new stacks bring on a harvest, which takes several times as much while it names them.
const maxHeldBytes = 16 << 20

// takenStack is a stack before it has names.
type takenStack struct {
	naming.Stack
	inUserSpace bool
	// split is set in place of the rest, for an id that stands for a sleeper's stack with a waker.
	split *source.Split
	// used says that it was received or counted since the last harvest.
	used bool
}

// receiver empties the source. It does nothing slow, since a file has to be opened before its process exits.
type receiver struct {
	collector *Collector
	finisher  *finisher
	done      chan struct{}
	flushed   chan []source.Tally

	mutex  sync.Mutex
	stacks map[uint64]*takenStack
}

func newReceiver(c *Collector, stage *finish.Finisher) *receiver {
	r := &receiver{collector: c, done: make(chan struct{}), flushed: make(chan []source.Tally, 1), stacks: map[uint64]*takenStack{}}
	r.finisher = newFinisher(c, stage, r.keep)
	go r.run()
	return r
}

func (r *receiver) run() {
	defer close(r.done)
	const stackOverhead, tallyBytes, copiedPerFrameByte, labelBytes = 100, 32, 64, 400
	c := r.collector
	var tallies []source.Tally
	var held int64
	for {
		record, err := c.source.Next()
		if err != nil {
			return
		}
		switch record := record.(type) {
		case *source.File:
			c.files.Announced(record)
		case *source.Owner:
			c.processes.announced(record)
			held += labelBytes * int64(len(record.Context))
		case *source.Stack:
			// What was handed over will have frames of its own.
			held += stackOverhead + 8*int64(len(record.Frames)) + int64(record.CopiedBytes()/copiedPerFrameByte)
			r.addStack(record)
		case source.Split:
			r.addSplit(record)
			held += 2 * stackOverhead
		case source.Tally:
			tallies = append(tallies, record)
			held += tallyBytes
		case source.Hit, source.Sleep:
			c.timed.add(record)
		case source.Flushed:
			c.timed.markFlushed()
			flushed := tallies
			r.finisher.afterAll(func() { r.flushed <- flushed })
			tallies, held = nil, 0
		}
		if held > min(c.options.MemoryLimit/16, maxHeldBytes) {
			c.askForHarvest()
			held = 0
		}
	}
}

func (r *receiver) addStack(s *source.Stack) {
	if finish.Needed(s) {
		r.finisher.add(s)
		return
	}
	r.keep(s, naming.Stack{Frames: s.Frames, KernelDepth: s.KernelDepth, Incomplete: s.Incomplete})
}

// keep is given only finished stacks. Each epoch sends a stack anew, so one can replace what a harvest is about to read.
func (r *receiver) keep(s *source.Stack, finished naming.Stack) {
	if s.Process != 0 {
		expectAddresses(r.collector.processes.names(s.Process), finished.Frames)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.stacks[s.ID] = &takenStack{Stack: finished, inUserSpace: s.HandedOver, used: true}
}

func isAddress(frame source.Frame) bool { return frame.Kind() == source.AtAddress }

// expectAddresses looks for the names of code that no file backs while its process is there to tell.
func expectAddresses(process *naming.Process, frames []source.Frame) {
	if slices.ContainsFunc(frames, isAddress) {
		if find := process.ExpectAddresses(); find != nil {
			go find()
		}
	}
}

func (r *receiver) addSplit(split source.Split) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if known := r.stacks[split.ID]; known != nil {
		known.used = true
	} else {
		r.stacks[split.ID] = &takenStack{split: new(split), used: true}
	}
}

// flush waits until all that the ring holds has been dealt with, and returns the tallies that came through it.
func (r *receiver) flush() []source.Tally {
	if r.collector.source.Flush() != nil {
		return nil
	}
	select {
	case tallies := <-r.flushed:
		return tallies
	case <-r.done:
		return nil
	}
}

var unsent = &takenStack{Stack: naming.Stack{Incomplete: stack.OverBudget}}

// stack returns a stack by its id, and keeps it for another harvest.
func (r *receiver) stack(id uint64) *takenStack {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	taken := r.stacks[id]
	if taken == nil {
		return unsent
	}
	taken.used = true
	return taken
}

// forgetUnused drops the stacks that nothing has used since the last call. The kernel sends them again if need be.
func (r *receiver) forgetUnused() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	maps.DeleteFunc(r.stacks, func(_ uint64, taken *takenStack) bool {
		unused := !taken.used
		taken.used = false
		return unused
	})
}

func (r *receiver) close() {
	r.collector.source.Interrupt()
	<-r.done
	r.finisher.close()
}
