package aggregate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// TimelineLimits bound a timeline's memory.
type TimelineLimits struct {
	Moments, Threads int
	// Frames is for the depths of all distinct stacks together.
	Frames int
	// NameBytes is for distinct locations, and ContextBytes for distinct contexts.
	NameBytes, ContextBytes int
}

// DefaultTimelineLimits are those that docs/timeline.md states.
var DefaultTimelineLimits = TimelineLimits{Moments: 1 << 20, Threads: 1 << 15, Frames: 1 << 22, NameBytes: 64 << 20, ContextBytes: 32 << 20}

const (
	// What an entry of a table takes beside its text, about. A stack's is in frames.
	lineOverhead, labelOverhead, contextOverhead, stackOverhead = 250, 50, 400, 8
	// maxKnownLocations bounds a cache, which also keeps its keys alive.
	maxKnownLocations = 1 << 17
	// maxThreadName cuts the names of threads and processes, which only a file can make longer.
	maxThreadName = 256
	// noRoom is the index of a thread or a context that is past its limit, until Add counts it.
	noRoom = -1
	// rareStack is the index of the stack that stands for those past the limit.
	rareStack = 1
)

// Timeline gathers moments within limits, and counts what is past them. It is not safe for concurrent use.
//
// When it is full it drops its shortest moments, since a timeline is read for the long ones, wherever they lie.
type Timeline struct {
	limits    TimelineLimits
	types     numbering[stack.SampleType]
	threads   numbering[stack.Thread] // without their names, which change
	names     []string
	locations locations
	known     map[*stack.Location]uint32
	stacks    stacks
	path      []byte
	contexts  numbering[string]
	labels    []map[string]string
	moments   []stack.Moment

	frames, nameBytes, contextBytes int
	// floor is the length that a moment must exceed, once some have been dropped.
	floor                                         time.Duration
	dropped, threadless, stackless, withoutLabels int64
	droppedTime                                   float64
}

// NewTimeline returns an empty timeline.
func NewTimeline(limits TimelineLimits) *Timeline {
	t := &Timeline{limits: limits, locations: newLocations(true, false), known: map[*stack.Location]uint32{}, floor: -1}
	t.Thread(stack.Thread{})
	t.Context(nil)
	t.stacks.intern(nil)
	t.stacks.intern(appendLocation(nil, rareLocation))
	return t
}

// Type returns the index of a type, or false if there are too many.
func (t *Timeline) Type(sampleType stack.SampleType) (uint8, bool) {
	if _, known := t.types.find(sampleType); !known && len(t.types.keys) > math.MaxUint8 {
		return 0, false
	}
	number, _ := t.types.number(sampleType)
	return uint8(number), true
}

// Thread returns a thread's index for Add. The thread keeps the last name that it is given.
func (t *Timeline) Thread(thread stack.Thread) int32 {
	cut := func(name string) string {
		if len(name) > maxThreadName {
			return name[:maxThreadName] + "…"
		}
		return name
	}
	key := stack.Thread{Process: cut(thread.Process), PID: thread.PID, TID: thread.TID}
	if _, known := t.threads.find(key); !known && len(t.names) > t.limits.Threads {
		return noRoom
	}
	number, added := t.threads.number(key)
	if added {
		t.names = append(t.names, "")
	}
	if number != 0 {
		t.names[number] = cmp.Or(cut(thread.Name), t.names[number])
	}
	return int32(number)
}

// Context returns a context's index for Add. It keeps the map.
func (t *Timeline) Context(labels map[string]string) int32 {
	key := LabelsKey(labels)
	if _, known := t.contexts.find(key); !known && key != "" {
		size := contextOverhead + 2*len(key) + labelOverhead*len(labels)
		if t.contextBytes+size > t.limits.ContextBytes {
			return noRoom
		}
		t.contextBytes += size
	}
	number, added := t.contexts.number(key)
	if added {
		t.labels = append(t.labels, labels)
	}
	return int32(number)
}

// Stack returns a stack's index for Add. It keeps the locations, but not the slice.
func (t *Timeline) Stack(frames []*stack.Location) int32 {
	t.path = t.path[:0]
	for _, location := range slices.Backward(frames) {
		number, ok := t.location(location)
		if !ok {
			return rareStack
		}
		t.path = appendLocation(t.path, number)
	}
	if number, known := t.stacks.find(lent(t.path)); known {
		return int32(number)
	}
	if t.frames+stackOverhead*len(t.stacks.keys)+len(frames) > t.limits.Frames {
		return rareStack
	}
	t.frames += len(frames)
	return int32(t.stacks.intern(t.path))
}

func (t *Timeline) location(location *stack.Location) (number uint32, ok bool) {
	if number, known := t.known[location]; known {
		return number, true
	}
	number, known := t.locations.find(t.locations.fingerprint(location))
	if !known {
		size := len(t.locations.scratch) + lineOverhead*location.Depth()
		if t.nameBytes+size > t.limits.NameBytes {
			return 0, false
		}
		t.nameBytes, number = t.nameBytes+size, t.locations.intern(location)
	}
	if len(t.known) == maxKnownLocations {
		clear(t.known)
	}
	t.known[location] = number
	return number, true
}

// Add adds a moment, in any order. Its time counts from the origin that Finish will be given.
func (t *Timeline) Add(m stack.Moment) {
	if m.Thread == noRoom {
		t.threadless++
		return
	}
	if len(t.moments) >= t.limits.Moments && t.length(m) > t.floor {
		t.dropShortest()
	}
	if t.length(m) <= t.floor {
		t.drop(m)
		return
	}
	if m.Waker == noRoom {
		m.Waker = 0
		t.threadless++
	}
	switch {
	case m.State == stack.Preempted:
		m.Waker, m.WakerStack, m.Queued = 0, 0, time.Duration(m.Value)
	case m.State == stack.Asleep && m.Waker != 0:
		m.Queued = min(max(m.Queued, 0), time.Duration(m.Value))
	default:
		m.Waker, m.WakerStack, m.Queued = 0, 0, 0
	}
	if m.Context == noRoom {
		m.Context = 0
		t.withoutLabels++
	}
	if m.Stack == rareStack || m.WakerStack == rareStack {
		t.stackless++
	}
	if len(t.moments) == cap(t.moments) { // append would overshoot the limit
		t.moments = append(make([]stack.Moment, 0, min(max(1024, 4*len(t.moments)), t.limits.Moments)), t.moments...)
	}
	t.moments = append(t.moments, m)
}

// length returns the time that a moment stands for.
func (t *Timeline) length(m stack.Moment) time.Duration {
	if m.State == stack.Hit {
		return 0
	}
	return time.Duration(times(m.Value, stacktable.Nanoseconds(t.types.keys[m.Type])))
}

func (t *Timeline) drop(m stack.Moment) {
	t.dropped, t.droppedTime = t.dropped+1, t.droppedTime+float64(t.length(m))
}

// dropShortest frees a quarter of the room. Of moments with one length, the first stay.
func (t *Timeline) dropShortest() {
	lengths := make([]time.Duration, len(t.moments))
	for i, m := range t.moments {
		lengths[i] = t.length(m)
	}
	slices.Sort(lengths)
	last := len(lengths) / 4
	t.floor = lengths[last]
	spared := 0
	for _, length := range lengths[last+1:] {
		if length == t.floor {
			spared++
		}
	}
	t.moments = slices.DeleteFunc(t.moments, func(m stack.Moment) bool {
		length := t.length(m)
		if length == t.floor {
			spared--
		}
		goes := length < t.floor || length == t.floor && spared < 0
		if goes {
			t.drop(m)
		}
		return goes
	})
}

// Finish returns the timeline, which spans at least from one time to another. t must not be used again.
func (t *Timeline) Finish(origin time.Time, from, to time.Duration) *stack.Timeline {
	slices.SortStableFunc(t.moments, func(a, b stack.Moment) int { return cmp.Compare(a.Time, b.Time) })
	for _, m := range t.moments {
		from, to = min(from, m.Time), max(to, m.End())
	}
	for i := range t.moments {
		t.moments[i].Time -= from
	}
	whole := &stack.Timeline{
		Types: t.types.keys, Start: origin.Add(from), Duration: to - from, Notes: t.notes(),
		Threads: t.threads.keys, Contexts: t.labels, Moments: t.moments,
	}
	for i, name := range t.names {
		whole.Threads[i].Name = name
	}
	var arena stacktable.Arena[*stack.Location]
	var frames []*stack.Location
	for _, p := range t.stacks.keys {
		frames = p.stack(t.locations.list, frames)
		whole.Stacks = append(whole.Stacks, arena.Clone(frames))
	}
	return whole
}

func (t *Timeline) notes() (notes []string) {
	if t.dropped > 0 {
		amount := func(nanoseconds float64) string {
			return stacktable.Amount(int64(min(nanoseconds, 1<<62)), "nanoseconds")
		}
		notes = append(notes, fmt.Sprintf("The timeline was full, and left out %d events of at most %s each, %s in all.",
			t.dropped, amount(float64(t.floor)), amount(t.droppedTime)))
	}
	if t.threadless > 0 {
		notes = append(notes, fmt.Sprintf("The timeline left out %d events and wakers, of threads after its first %d.", t.threadless, t.limits.Threads))
	}
	if t.stackless > 0 {
		notes = append(notes, fmt.Sprintf("The timeline had no room for more stacks: %d events have %s for one.", t.stackless, Rare))
	}
	if t.withoutLabels > 0 {
		notes = append(notes, fmt.Sprintf("The timeline had no room for more labels: %d events lost theirs.", t.withoutLabels))
	}
	return notes
}
