package collector

import (
	"slices"
	"sync"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

const (
	maxQueuedHandOvers = 4096
	// maxWalkedFrames is MAX_DEPTH.
	maxWalkedFrames = 1 << 17
	keptFrameBuffer = 512
)

type handOver struct {
	taken *takenStack
	*kernel.Stack
}

// finisher walks the stacks that the kernel hands over. When it falls behind, so does the ring, and then the kernel
// counts further ones as over budget.
type finisher struct {
	collector *Collector
	queue     chan func()
	done      chan struct{}

	room        *sync.Cond
	queuedBytes int64

	cache  unwind.Cache
	frames []stack.Frame
	// unreadable holds the walks that ended in a file which another process may yet let us open.
	unreadable      []handOver
	unreadableBytes int64
	comparison      comparison
}

func newFinisher(c *Collector) *finisher {
	f := &finisher{collector: c, queue: make(chan func(), maxQueuedHandOvers), done: make(chan struct{}), room: sync.NewCond(new(sync.Mutex))}
	go func() {
		defer close(f.done)
		for work := range f.queue {
			work()
		}
	}()
	return f
}

func (f *finisher) budget() int64 { return f.collector.options.MemoryLimit / 16 }

func (f *finisher) add(h handOver) {
	size := int64(h.Snapshot.Bytes)
	f.room.L.Lock()
	for f.queuedBytes > f.budget() {
		f.room.Wait()
	}
	f.queuedBytes += size
	f.room.L.Unlock()
	f.queue <- func() {
		f.finish(h)
		if h.taken.incomplete == stack.FileUnreadable && f.unreadableBytes < f.budget() {
			f.unreadable, f.unreadableBytes = append(f.unreadable, h), f.unreadableBytes+size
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
		then()
	}
}

func (f *finisher) close() {
	close(f.queue)
	<-f.done
}

func (f *finisher) finish(h handOver) {
	c := f.collector
	space := &snapshotSpace{Snapshot: h.Snapshot, files: c.files, pid: c.processes.pidOf(h.Process), haskell: c.options.Haskell}
	frames, incomplete := f.walk(space, kernel.Position{Registers: h.Snapshot.Registers}, h.Frames[:h.KernelDepth])
	frames, cutShort := elide(frames), incomplete == stack.StackCopyEnded
	// The kernel reads the stack itself, not a copy, and so may have come further.
	if cutShort && len(frames) <= len(h.Frames) && h.HandedOver {
		frames, incomplete = f.resume(space, h.Stack)
	}
	for _, file := range space.visited {
		c.files.needTable(file, cutShort)
	}
	if slices.ContainsFunc(frames, func(frame kernel.Frame) bool { return frame.Kind() == kernel.AtAddress }) {
		c.processes.runsJIT(h.Process)
	}
	if !h.HandedOver {
		f.comparison.add(h.Stack, frames, incomplete)
		return
	}
	h.taken.inUserSpace, h.taken.incomplete, h.taken.frames = true, incomplete, frames
}

// walk returns the frames from a position on, after those that come before it.
func (f *finisher) walk(space *snapshotSpace, from kernel.Position, before []kernel.Frame) ([]kernel.Frame, stack.Reason) {
	c := f.collector
	backtrace := unwind.Walk(from.Registers, space, unwind.Options{
		MaxFrames: maxWalkedFrames, FromCall: from.FromCall, Cache: &f.cache, Frames: f.frames, CostCentres: !c.options.Haskell.STG,
		Derived: func(site uint64, _ unwind.Mapping, rule unwindtables.Rule) {
			_ = c.kernel.Learn(space.frameAt(site), rule)
		},
	})
	if cap(backtrace.Frames) <= keptFrameBuffer {
		f.frames = backtrace.Frames
	}
	frames := append(make([]kernel.Frame, 0, len(before)+len(backtrace.Frames)), before...)
	return space.appendFrames(frames, backtrace.Frames), backtrace.Incomplete
}

// resume goes on from where the kernel stopped. A walk through Haskell has more state than the kernel passes on.
func (f *finisher) resume(space *snapshotSpace, taken *kernel.Stack) ([]kernel.Frame, stack.Reason) {
	isHaskell := func(frame kernel.Frame) bool {
		return !slices.Contains([]kernel.FrameKind{kernel.InFile, kernel.AtAddress, kernel.InKernel}, frame.Kind())
	}
	frames, reached := taken.Frames, taken.Snapshot.Reached
	if reached == nil || slices.ContainsFunc(frames, isHaskell) {
		return frames, stack.StackCopyEnded
	}
	further, incomplete := f.walk(space, *reached, nil)
	// The kernel has added the frame that it could not step from. A trampoline is named by the byte after.
	if len(further) == 0 || further[0]-frames[len(frames)-1] > 1 {
		return frames, stack.StackCopyEnded
	}
	return elide(slices.Concat(frames[:len(frames)-1], further)), incomplete
}

func elide(frames []kernel.Frame) []kernel.Frame {
	if len(frames) <= kernel.LeafFrames+kernel.RootFrames {
		return frames
	}
	return slices.Concat(frames[:kernel.LeafFrames], []kernel.Frame{kernel.Elided}, frames[len(frames)-kernel.RootFrames:])
}
