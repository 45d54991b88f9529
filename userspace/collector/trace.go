package collector

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/source/bpf"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	traceInterval = 100 * time.Millisecond
	// maxWaiting bounds the events of a trace that wait for their names, or for a slow reader.
	maxWaiting = 1 << 18
)

// Event is one stack of a trace.
type Event struct {
	Type stack.SampleType
	// Time is when it happened. Time off a CPU has the time at which it began, and is told when it ends.
	Time time.Time
	// Value is in the type's unit. A stack that stands for several hits has the value of them all.
	Value           int64
	Process, Thread string
	PID, TID, CPU   int
	// Stack holds the leaf first, and must not be changed.
	Stack []*stack.Location
	// Labels are the process's, and must not be changed.
	Labels map[string]string
	// Signal is what a crashed process died of. It is zero for other events.
	Signal syscall.Signal
	// Context is the labels that a runtime has given to the work in hand, and must not be changed.
	Context map[string]string
	// OffCPU marks time off a CPU, which the event "wall" has beside its samples of a clock.
	OffCPU bool
	// Preempted marks time off a CPU that was all spent on the run queue. Only the event "wall" has such.
	Preempted bool
	// Waker ended this time asleep. It is nil without Options.Wakers, and where no wake-up was seen.
	Waker *Waker
}

// timedRecords holds the records that have a time, from the receiver to the next harvest.
type timedRecords struct {
	mutex sync.Mutex
	hits  []source.Hit
	ended []source.Sleep
	// begun holds each task's latest start of a sleep, and flushedBegun the same as of the last flush.
	begun, flushedBegun map[uint64]source.Sleep
	lost                int64
	// So many of each came before the last flush. The stacks of later ones may still be in the finisher's hands.
	flushedHits, flushedEnded int
	// boot belongs to whoever harvests.
	boot time.Time
}

// bootTime is the zero of the kernel's clock. No two readings of it agree, and events must keep their distances from one
// harvest to the next, so the first stands until the machine's clock is set.
func (t *timedRecords) bootTime() time.Time {
	if boot := time.Now().Round(0).Add(-bpf.Now()); boot.Sub(t.boot).Abs() > time.Second {
		t.boot = boot
	}
	return t.boot
}

func (t *timedRecords) markFlushed() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.flushedHits, t.flushedEnded = len(t.hits), len(t.ended)
	if t.flushedBegun == nil {
		t.flushedBegun = map[uint64]source.Sleep{}
	}
	maps.Copy(t.flushedBegun, t.begun)
	clear(t.begun)
}

func (t *timedRecords) add(record any) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if sleep, ok := record.(source.Sleep); ok && sleep.End == 0 {
		if t.begun == nil {
			t.begun = map[uint64]source.Sleep{}
		}
		t.begun[sleep.Task] = sleep
		return
	}
	if len(t.hits)+len(t.ended) >= maxWaiting {
		t.lost++
		return
	}
	switch record := record.(type) {
	case source.Hit:
		t.hits = append(t.hits, record)
	case source.Sleep:
		t.ended = append(t.ended, record)
	}
}

// takeTimed takes what came before the last flush, and returns what is to be counted and what is to be traced.
func (c *Collector) takeTimed(lasting []source.Sleep, now time.Duration) ([]source.Tally, []source.Hit) {
	t := &c.timed
	t.mutex.Lock()
	hits, ended := t.hits[:t.flushedHits], t.ended[:t.flushedEnded]
	c.lostHere += t.lost
	t.hits, t.ended = slices.Clone(t.hits[len(hits):]), slices.Clone(t.ended[len(ended):])
	begun := t.flushedBegun
	t.flushedHits, t.flushedEnded, t.flushedBegun, t.lost = 0, 0, nil, 0
	t.mutex.Unlock()
	if c.sleeps.open != nil {
		lasting = c.sleeps.follow(begun, ended, now)
	}
	tallies, slept := c.sleeps.count(lasting, ended, now)
	for _, hit := range hits {
		tallies = append(tallies, hit.Tally)
	}
	for i := range slept {
		slept[i].OffCPU = true
	}
	return tallies, append(hits, slept...)
}

func (c *Collector) untilHarvest() time.Duration {
	if c.options.Trace != nil {
		return traceInterval
	}
	return harvestInterval
}

// trace tells each hit, in order of time. samples holds the named form of each of all.
func (c *Collector) trace(hits []source.Hit, all []counted, samples []stack.Sample) {
	if c.options.Trace == nil && c.options.Crashed == nil || len(hits) == 0 {
		return
	}
	named := make(map[tallyKey]int, len(all))
	for i := range all {
		named[all[i].key] = i
	}
	slices.SortStableFunc(hits, func(a, b source.Hit) int { return cmp.Compare(a.Time, b.Time) })
	boot := c.timed.bootTime()
	events := make([]Event, 0, len(hits))
	for _, hit := range hits {
		if i, known := named[tallyKeyOf(hit.Tally)]; known {
			sample := &samples[i]
			events = append(events, Event{
				Type: c.events[hit.Event].Type, Time: boot.Add(hit.Time), Value: int64(hit.Value), Stack: sample.Stack,
				Process: sample.Process, Thread: hit.ThreadName, PID: sample.PID, TID: hit.TID, CPU: hit.CPU,
				Labels: sample.Labels, Signal: hit.Signal, Context: sample.Context, OffCPU: hit.OffCPU, Preempted: hit.Preempted,
			})
			if waker := all[i].waker; waker != nil {
				waker.tell(&events[len(events)-1], hit.Woken, boot)
			}
		}
	}
	for _, event := range events {
		if event.Signal != 0 && c.options.Crashed != nil {
			c.options.Crashed(event)
		}
	}
	if c.options.Trace != nil {
		c.options.Trace(events)
	}
}
