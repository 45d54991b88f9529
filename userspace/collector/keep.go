package collector

import (
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Keeper makes a timeline of a trace: give its Add to Options.Trace. Its memory is bounded, and the timeline's notes
// count what was past the bounds. The zero value is ready to use. Its methods are safe for concurrent use.
type Keeper struct {
	mutex  sync.Mutex
	table  *aggregate.Timeline
	origin time.Time
}

func (k *Keeper) begin() {
	if k.table == nil {
		k.table, k.origin = aggregate.NewTimeline(aggregate.DefaultTimelineLimits), time.Now().Round(0)
	}
}

// Add keeps some events.
func (k *Keeper) Add(events []Event) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.begin()
	// The events of a harvest share their stacks, and are many more.
	type slice struct {
		first **stack.Location
		depth int
	}
	t, known := k.table, map[slice]int32{}
	stackOf := func(frames []*stack.Location) int32 {
		if len(frames) == 0 {
			return 0
		}
		key := slice{&frames[0], len(frames)}
		if known[key] == 0 {
			known[key] = t.Stack(frames)
		}
		return known[key]
	}
	for i := range events {
		e := &events[i]
		m := stack.Moment{Time: e.Time.Sub(k.origin), Value: e.Value}
		m.Type, _ = t.Type(e.Type) // a recording has few
		m.Thread = t.Thread(stack.Thread{Process: e.Process, Name: e.Thread, PID: e.PID, TID: e.TID})
		m.Stack, m.Context, m.State = stackOf(e.Stack), t.Context(e.Context), stack.StateOf(e.Type, e.OffCPU, e.Preempted)
		if by := e.Waker; by != nil {
			m.Waker = t.Thread(stack.Thread{Process: by.Process, Name: by.Thread, PID: by.PID, TID: by.TID})
			m.WakerStack, m.Queued = stackOf(by.Stack), m.End()-by.Time.Sub(k.origin)
		}
		t.Add(m)
	}
}

// Finish gives its timeline to the profile of a recording that was stopped and then flushed, and starts anew.
// What the timeline left out is in the notes of both.
func (k *Keeper) Finish(profile *stack.Profile) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.begin()
	from := profile.Start.Sub(k.origin)
	timeline := k.table.Finish(k.origin, from, from+profile.Duration)
	k.table = nil
	// The types were numbered as they came, and those that never did are missing.
	for i := range timeline.Moments {
		m := &timeline.Moments[i]
		m.Type = uint8(max(0, slices.Index(profile.Types, timeline.Types[m.Type])))
	}
	profile.Notes = append(profile.Notes, timeline.Notes...)
	if slices.ContainsFunc(profile.Types, func(t stack.SampleType) bool { return t.Event == "parked" }) {
		profile.Notes = append(profile.Notes, "The event parked has no times, so it is not in the timeline.")
	}
	timeline.Types, timeline.Notes, profile.Timeline = profile.Types, slices.Clone(profile.Notes), timeline
}
