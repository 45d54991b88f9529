package collector

import (
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/finish"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const maxUnfinished = 4096

// unfinished is a stack that was handed over or has script frames, and where its result goes.
type unfinished struct {
	taken *takenStack
	*source.Stack
}

// finisher finishes stacks in a goroutine of its own. When it falls behind, so does the source, which then counts
// further samples as over budget or lost.
type finisher struct {
	*finish.Finisher
	collector *Collector
	queue     chan func()
	done      chan struct{}

	room        *sync.Cond
	queuedBytes int64

	// unreadable holds the walks that ended in a file which another process may yet let us open.
	unreadable      []unfinished
	unreadableBytes int64
}

func newFinisher(c *Collector, stage *finish.Finisher) *finisher {
	f := &finisher{
		Finisher: stage, collector: c, queue: make(chan func(), maxUnfinished), done: make(chan struct{}), room: sync.NewCond(new(sync.Mutex)),
	}
	go func() {
		defer close(f.done)
		for work := range f.queue {
			work()
		}
	}()
	return f
}

func (f *finisher) budget() int64 { return f.collector.options.MemoryLimit / 16 }

func (f *finisher) add(h unfinished) {
	size := int64(h.CopiedBytes())
	f.room.L.Lock()
	for f.queuedBytes > f.budget() {
		f.room.Wait()
	}
	f.queuedBytes += size
	f.room.L.Unlock()
	f.queue <- func() {
		f.finish(h)
		if h.taken.Incomplete == stack.FileUnreadable && f.unreadableBytes < f.budget() {
			f.unreadable, f.unreadableBytes = append(f.unreadable, h), f.unreadableBytes+size
		} else {
			h.FreeCopies()
		}
		f.room.L.Lock()
		f.queuedBytes -= size
		f.room.L.Unlock()
		f.room.Signal()
	}
}

// afterAll calls a function once the hand-overs so far are finished for good.
func (f *finisher) afterAll(then func()) {
	f.queue <- func() {
		for _, h := range f.unreadable {
			f.finish(h)
		}
		f.unreadable, f.unreadableBytes = nil, 0
		f.EndEpoch()
		then()
	}
}

func (f *finisher) close() {
	close(f.queue)
	<-f.done
}

// finish writes to the taken stack, which no harvest reads until afterAll has been called.
func (f *finisher) finish(h unfinished) {
	process := f.collector.processes.names(h.Process)
	h.taken.Stack, h.taken.inUserSpace = f.Finish(h.Stack, process), h.HandedOver
	expectAddresses(process, h.taken.Frames)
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
