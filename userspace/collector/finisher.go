package collector

import (
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/finish"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const maxUnfinished = 4096

// finisher finishes the stacks that were handed over or have script frames, in a goroutine of its own. When it falls
// behind, so does the source, which then counts further samples as over budget or lost.
type finisher struct {
	*finish.Finisher
	collector *Collector
	keep      func(*source.Stack, naming.Stack)
	queue     chan func()
	done      chan struct{}

	room        *sync.Cond
	queuedBytes int64

	// unreadable holds the walks that ended in a file which another process may yet let us open.
	unreadable      []*source.Stack
	unreadableBytes int64
}

func newFinisher(c *Collector, stage *finish.Finisher, keep func(*source.Stack, naming.Stack)) *finisher {
	f := &finisher{
		Finisher: stage, collector: c, keep: keep,
		queue: make(chan func(), maxUnfinished), done: make(chan struct{}), room: sync.NewCond(new(sync.Mutex)),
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

func (f *finisher) add(s *source.Stack) {
	size := int64(s.CopiedBytes())
	f.room.L.Lock()
	for f.queuedBytes > f.budget() {
		f.room.Wait()
	}
	f.queuedBytes += size
	f.room.L.Unlock()
	f.queue <- func() {
		if f.finish(s) && f.unreadableBytes < f.budget() {
			f.unreadable, f.unreadableBytes = append(f.unreadable, s), f.unreadableBytes+size
		} else {
			s.FreeCopies()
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
		for _, s := range f.unreadable {
			f.finish(s)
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

// finish reports whether the walk has ended in a file that could not be read.
func (f *finisher) finish(s *source.Stack) (isUnreadable bool) {
	finished := f.Finish(s, f.collector.processes.names(s.Process))
	f.keep(s, finished)
	return finished.Incomplete == stack.FileUnreadable
}
