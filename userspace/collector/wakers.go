package collector

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Waker is what made a sleeping thread runnable.
type Waker struct {
	// Time is that of the wake-up. From then to the end of its event, the thread was on the run queue.
	Time time.Time
	// PID and TID are zero for an interrupt or a task outside our PID namespace, and Process then says which in brackets.
	Process, Thread string
	PID, TID        int
	// Stack holds the leaf first, and must not be changed. It may be empty.
	Stack []*stack.Location
}

// earliestWaking is EARLIEST_WAKING_NS.
const earliestWaking = time.Millisecond

var (
	runQueue = stack.NewMarker("run queue")
	// impersonal has, for each kind of split that is no process's doing, its frame and the Process of its Waker.
	impersonal = map[source.WakerKind]struct {
		marker  *stack.Location
		process string
	}{
		source.WakerUnseen:       {stack.NewMarker("waker not seen"), "[not seen]"},
		source.WakerInterrupt:    {stack.NewMarker("woken by an interrupt"), "[interrupt]"},
		source.WakerOutside:      {stack.NewMarker("woken from outside the PID namespace"), "[outside the PID namespace]"},
		source.WakerKernelThread: {stack.NewMarker("woken by a kernel thread"), "[kernel thread]"},
		source.StillAsleep:       {marker: stack.NewMarker("still asleep")},
		source.Queued:            {marker: runQueue},
		source.Preempted:         {marker: runQueue},
	}
	splitSeed = maphash.MakeSeed()
)

// parts divides a piece of a sleep, which begins at a time, into the part asleep and the part on the run queue.
// The first is there even if it has no length. It also returns the wake-up, which has no time if there was none.
func (s *sleeps) parts(sleep source.Sleep, piece source.Tally, from time.Duration) (parts []source.Tally, woken source.Moment) {
	if s.noteSplit == nil {
		return []source.Tally{piece}, source.Moment{}
	}
	part := func(waker source.Waker, hits uint32, length time.Duration) {
		split := source.Split{Stack: piece.Stack, Waker: waker}
		split.ID = maphash.Comparable(splitSeed, split)
		s.noteSplit(split)
		parts = append(parts, source.Tally{Stack: split.ID, Owner: piece.Owner, Event: piece.Event, Hits: hits, Value: uint64(length)})
	}
	length, isOver := time.Duration(piece.Value), sleep.End != 0
	switch woken = sleep.Woken; {
	case sleep.Preempted:
		part(source.Waker{Kind: source.Preempted}, piece.Hits, length)
	case !isOver && woken.Time < sleep.Time:
		part(source.Waker{Kind: source.StillAsleep}, piece.Hits, length)
	case woken.Time < sleep.Time-earliestWaking:
		part(source.Waker{Kind: source.WakerUnseen}, piece.Hits, length)
	default:
		asleep := min(max(woken.Time-from, 0), length)
		part(sleep.Waker, piece.Hits, asleep)
		part(source.Waker{Kind: source.Queued}, 0, length-asleep)
		woken.Time = min(max(woken.Time, sleep.Time, s.origin), from+length)
		return parts, woken
	}
	return parts, source.Moment{}
}

// waking is the waker of a counted sleep.
type waking struct {
	kind  source.WakerKind
	stack *takenStack
	owner *owner
	// Naming sets these: the sleeper's own stack, and what a trace says of the waker.
	asleep []*stack.Location
	told   Waker
}

// resolveWaker replaces a split by the sleeper's stack and its waker.
func (c *Collector) resolveWaker(one *counted, patience time.Time) {
	split := one.stack.split
	one.stack, one.waker = c.receiver.stack(split.Stack), &waking{kind: split.Kind}
	if split.Kind == source.Queued {
		one.hits = 0 // the part asleep has them
	}
	if split.Waker.Stack != 0 {
		one.waker.stack = c.receiver.stack(split.Waker.Stack)
	}
	if _, is := impersonal[split.Kind]; !is {
		if one.waker.owner = c.processes.owner(split.Owner); one.waker.owner == nil || !c.processes.isKept(one.waker.owner.process, patience) {
			one.waker = &waking{kind: source.WakerUnseen}
		}
	}
}

// addWakers continues the stack of each sleep with a marker, and then with its waker's stack from the root on.
func (c *Collector) addWakers(all []counted, samples []stack.Sample) {
	var requests []naming.Request
	for i := range all {
		if w := all[i].waker; w != nil && w.stack != nil {
			requests = append(requests, naming.Request{Stack: &w.stack.Stack, Process: all[i].owner.process.names, Hits: all[i].hits, MayDefer: true})
			if w.owner != nil {
				requests[len(requests)-1].Process = w.owner.process.names
			}
		}
	}
	named, markers := c.namer.Name(requests), map[string]*stack.Location{}
	for i := range all {
		w := all[i].waker
		if w == nil {
			continue
		}
		if w.stack != nil {
			w.kind, w.told.Stack = blame(w.kind, withoutHook(&trigger.Event{Kind: trigger.OffCPU}, named[0]))
			named = named[1:]
		}
		marker := impersonal[w.kind].marker
		if w.told.Process = impersonal[w.kind].process; marker == nil {
			w.told.Process, w.told.PID = w.owner.Name, w.owner.PID
			text := "woken by " + w.owner.Name
			if w.owner.ThreadName != "" && w.owner.ThreadName != w.owner.Name {
				text += "/" + w.owner.ThreadName
			}
			if markers[text] == nil {
				markers[text] = stack.NewMarker(text)
			}
			marker = markers[text]
		}
		w.asleep = samples[i].Stack
		samples[i].Stack = slices.Concat(w.told.Stack, []*stack.Location{marker}, w.asleep)
	}
}

var notInSystemCall = stack.NotInSystemCall.Marker()

// blame settles, by the names of the kernel's frames, whether a wake-up was the running task's doing. It returns
// WakerTask with the task's stack, or WakerInterrupt with the interrupt's own frames. In doubt it blames no task.
func blame(kind source.WakerKind, frames []*stack.Location) (source.WakerKind, []*stack.Location) {
	find := func(from int, prefixes ...string) int {
		for i := from; i < len(frames) && frames[i].Kind == stack.Kernel; i++ {
			if runtimes.BeginsWithAny(frames[i].Name(0), prefixes...) {
				return i
			}
		}
		return -1
	}
	hard := []string{"__sysvec_", "__common_interrupt"}
	entry := find(0, append(hard, "handle_softirqs", "__do_softirq")...)
	switch backlog := find(0, "process_backlog"); {
	case entry < 0 && kind == source.WakerTask:
		return kind, frames
	case entry < 0 && kind == source.WakerTrap && find(0, "asm_exc_", "irqentry_exit", "do_exit") >= 0:
		return source.WakerTask, append(frames, notInSystemCall)
	case kind == source.WakerSender && backlog >= 0 && find(backlog, "__dev_queue_xmit") >= 0 && find(0, "asm_") < 0:
		// A packet for this machine is delivered by its sender, as a soft interrupt.
		return source.WakerTask, frames
	}
	return source.WakerInterrupt, frames[:entry+1]
}

// tell completes the event of a sleep.
func (w *waking) tell(event *Event, woken source.Moment, boot time.Time) {
	if event.Stack = w.asleep; woken.Time == 0 {
		return
	}
	waker := w.told
	if waker.Time = boot.Add(woken.Time); waker.PID != 0 {
		waker.Thread, waker.TID = woken.ThreadName, woken.TID
	}
	event.Waker = &waker
}
