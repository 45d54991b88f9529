package collector

import (
	"maps"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/stack"
)

// takenStack is a stack before it has names.
type takenStack struct {
	frames      []kernel.Frame // leaf first
	kernelDepth int
	incomplete  stack.Reason
	inUserSpace bool
	// used says that it was received or counted since the last harvest.
	used bool
}

// receiver empties the ring. It does nothing slow, since a file has to be opened before its process exits.
type receiver struct {
	collector *Collector
	reader    *kernel.Reader
	finisher  *finisher
	done      chan struct{}
	flushed   chan []kernel.Tally

	mutex  sync.Mutex
	stacks map[uint64]*takenStack
}

func newReceiver(c *Collector, reader *kernel.Reader) *receiver {
	r := &receiver{
		collector: c, reader: reader, finisher: newFinisher(c),
		done: make(chan struct{}), flushed: make(chan []kernel.Tally, 1), stacks: map[uint64]*takenStack{},
	}
	go r.run()
	return r
}

func (r *receiver) run() {
	defer close(r.done)
	const stackOverhead, tallyBytes = 100, 32
	c := r.collector
	var tallies []kernel.Tally
	var held int64
	for {
		record, err := r.reader.Next()
		if err != nil {
			return
		}
		switch record := record.(type) {
		case *kernel.File:
			c.files.announced(record)
		case *kernel.Owner:
			c.processes.announced(record)
		case *kernel.Stack:
			r.addStack(record)
			held += stackOverhead + 8*int64(len(record.Frames))
		case kernel.Tally:
			tallies = append(tallies, record)
			held += tallyBytes
		case kernel.Hit, kernel.Sleep:
			c.timeline.add(record)
		case kernel.Flushed:
			c.timeline.markFlushed()
			flushed := tallies
			r.finisher.afterAll(func() { r.flushed <- flushed })
			tallies, held = nil, 0
		}
		if held > c.options.MemoryLimit/16 {
			c.askForHarvest()
			held = 0
		}
	}
}

func (r *receiver) addStack(s *kernel.Stack) {
	taken := &takenStack{frames: s.Frames, kernelDepth: s.KernelDepth, incomplete: s.Incomplete, used: true}
	r.mutex.Lock()
	r.stacks[s.ID] = taken
	r.mutex.Unlock()
	if s.Snapshot != nil {
		r.finisher.add(handOver{taken, s})
	} else if s.Process != 0 {
		r.collector.processes.runsJIT(s.Process)
	}
}

// flush waits until all that the ring holds has been dealt with, and returns the tallies that came through it.
func (r *receiver) flush() []kernel.Tally {
	if r.reader.Flush() != nil {
		return nil
	}
	select {
	case tallies := <-r.flushed:
		return tallies
	case <-r.done:
		return nil
	}
}

var unsent = &takenStack{incomplete: stack.OverBudget}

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
	_ = r.reader.Close()
	<-r.done
	r.finisher.close()
}
