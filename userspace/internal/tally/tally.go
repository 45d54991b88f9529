// Package tally adds profiles together in bounded memory.
//
// The sum is a call tree with one root for each process and event. When it outgrows its bounds, its light
// stacks are sampled down, as if they had been taken at a lower rate. Every process keeps its exact total.
package tally

import (
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxNotes    = 8
	thinnedNote = "Light stacks were sampled down: those that are kept stand for the others too."
)

// Options bounds a tally and says how much it tells apart.
type Options struct {
	// Detail keeps addresses, line numbers and process ids. Without it, frames are the same if their names are.
	Detail bool
	// MaxBytes bounds the memory of the tree and its locations.
	MaxBytes int
	// MaxFrames bounds the sum of the depths of the result's stacks.
	MaxFrames int
}

// Filter picks the samples to add. The zero value picks all.
type Filter struct {
	// Event is the only event to add, or empty.
	Event string
	// Process reports whether to add a process's samples. It may be nil.
	Process func(name string, labels map[string]string) bool
}

// Tally is a running sum of profiles. It is not safe for concurrent use.
type Tally struct {
	options    Options
	tree       tree
	places     places
	owners     owners
	types      []stack.SampleType
	start, end time.Time
	notes      []string
	thinned    bool
}

// New returns an empty tally.
func New(options Options) *Tally {
	return &Tally{options: options, tree: newTree(0), places: newPlaces(options.Detail), owners: newOwners(options.Detail)}
}

// Add adds the samples of a profile that pass the filter.
func (t *Tally) Add(profile *stack.Profile, filter Filter) {
	t.addSpan(profile)
	for column, sampleType := range profile.Types {
		if filter.Event == "" || filter.Event == sampleType.Event {
			t.addColumn(profile, column, filter)
		}
	}
}

func (t *Tally) addSpan(profile *stack.Profile) {
	if t.start.IsZero() || profile.Start.Before(t.start) {
		t.start = profile.Start
	}
	if end := profile.Start.Add(profile.Duration); end.After(t.end) {
		t.end = end
	}
	for _, note := range profile.Notes {
		if note == thinnedNote {
			t.thinned = true
		} else if len(t.notes) < maxNotes && !slices.Contains(t.notes, note) {
			t.notes = append(t.notes, note)
		}
	}
}

func (t *Tally) addColumn(profile *stack.Profile, column int, filter Filter) {
	event, weight := t.event(profile.Types[column]), weightOf(profile.Types[column])
	owners, walk := t.owners.finder(event, filter), newWalk(t)
	for i := range profile.Samples {
		sample := &profile.Samples[i]
		if sample.Values[column] <= 0 {
			continue
		}
		owner, wanted := owners.find(sample)
		if !wanted {
			continue
		}
		leaf := walk.to(owner, sample.Stack)
		t.tree.nodes[leaf].self += sample.Values[column] * weight
		if bytesOf(len(t.tree.nodes), len(t.places.list)) > t.options.MaxBytes+len(t.owners.list)*ownerBytes {
			t.thin(func(s size) bool { return s.bytes <= t.options.MaxBytes*2/3 })
			walk = newWalk(t)
		}
	}
}

// weightOf converts a clock's samples to time, so that profiles taken at different rates add up.
func weightOf(sampleType stack.SampleType) int64 {
	if sampleType.Unit == "samples" && sampleType.Period > 0 {
		return int64(sampleType.Period)
	}
	return 1
}

// event returns the result's column for a type. The column has the shortest period seen.
func (t *Tally) event(sampleType stack.SampleType) int {
	for i, known := range t.types {
		if known.Event == sampleType.Event && known.Unit == sampleType.Unit && (known.Period > 0) == (sampleType.Period > 0) {
			t.types[i].Period = min(known.Period, sampleType.Period)
			return i
		}
	}
	t.types = append(t.types, sampleType)
	return len(t.types) - 1
}

// walk finds stacks in the tree. It starts each from where it parts from the one before.
type walk struct {
	tally    *Tally
	ids      map[*stack.Location]uint32
	owner    uint32
	previous []*stack.Location
	// path holds the root and then the node of each frame of previous, outermost first.
	path []uint32
}

func newWalk(t *Tally) *walk { return &walk{tally: t, ids: map[*stack.Location]uint32{}} }

func (w *walk) to(owner uint32, frames []*stack.Location) uint32 {
	if len(w.path) == 0 || owner != w.owner {
		w.owner, w.previous, w.path = owner, nil, append(w.path[:0], w.tally.tree.child(top, owner))
	}
	shared := 0
	for shared < min(len(frames), len(w.previous)) && frames[len(frames)-1-shared] == w.previous[len(w.previous)-1-shared] {
		shared++
	}
	w.previous, w.path = frames, w.path[:shared+1]
	for _, location := range slices.Backward(frames[:len(frames)-shared]) {
		id, known := w.ids[location]
		if !known {
			id = w.tally.places.id(location)
			w.ids[location] = id
		}
		w.path = append(w.path, w.tally.tree.child(w.path[len(w.path)-1], id))
	}
	return w.path[len(w.path)-1]
}

// Profile returns the sum. Stacks with the same callers are next to each other.
func (t *Tally) Profile() *stack.Profile {
	t.thin(func(s size) bool { return s.frames <= t.options.MaxFrames })
	profile := &stack.Profile{
		Types: slices.Clone(t.types), Start: t.start, Duration: t.end.Sub(t.start), Notes: slices.Clone(t.notes),
	}
	if t.thinned {
		profile.Notes = append(profile.Notes, thinnedNote)
	}
	var path []*stack.Location
	var owner *owner
	var remainder int64
	for id, depth := range t.tree.depthFirst() {
		node := t.tree.nodes[id]
		if depth == 0 {
			owner, path = &t.owners.list[node.place], path[:0]
			remainder = weightOf(t.types[owner.event]) / 2
		} else {
			path = append(path[:depth-1], t.places.list[node.place])
		}
		if node.self == 0 {
			continue
		}
		// Where rates differ, what one stack rounds away goes to the process's next.
		weight, values := weightOf(t.types[owner.event]), make([]int64, len(t.types))
		values[owner.event], remainder = (node.self+remainder)/weight, (node.self+remainder)%weight
		frames := slices.Clone(path)
		slices.Reverse(frames)
		profile.Samples = append(profile.Samples,
			stack.Sample{Stack: frames, Values: values, Process: owner.process, PID: owner.pid, Labels: owner.labels})
	}
	return profile
}
