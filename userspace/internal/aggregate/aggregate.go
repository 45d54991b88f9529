// Package aggregate is the one table of interned stacks, with a total for each stack, owner, context and event.
// Whatever adds profiles up stands on it.
//
// A location is a named frame, and a stack a list of them. An owner is a process or one of its threads, and a context
// the labels that a runtime gave a sample. A row is a stack with an owner and a context, a column is an event, and a
// total is the summed value where they meet. To coarsen is to drop detail in order to stay within bounds.
package aggregate

import (
	"cmp"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

const maxNotes = 100

// Detail is a set of things that a table tells apart, beyond the names of functions and of processes, and their labels.
type Detail uint8

// The details.
const (
	// Addresses stands for addresses, line numbers, and the ids of processes and threads.
	Addresses Detail = 1 << iota
	Threads
	Contexts
	Everything = Addresses | Threads | Contexts
)

// Options says what a table tells apart, and how large it may grow.
//
// A table without bounds is exact, and keeps its rows in the order of their arrival. One with bounds is for the agent's
// history: it coarsens, packs its locations, ignores negative values, sorts its rows, and keeps a clock's totals in
// samples.
type Options struct {
	Detail Detail
	// MaxBytes bounds the memory of the table, and also that of the result's locations. MaxFrames bounds the sum of the
	// depths of the result's stacks. Set both or neither.
	MaxBytes, MaxFrames int
	// LimitContexts gives a table that is otherwise exact the limits on contexts of one with bounds.
	LimitContexts bool
	// MaxSpans is the limit on spans where contexts are limited, by default 1,000. SpansPerProfile keeps the first of
	// many profiles from taking all that room.
	MaxSpans, SpansPerProfile int
	// KeepZeros keeps the samples that have no value.
	KeepZeros bool
	// StandIn replaces deferred locations with those that stand for all that will read alike. Name replaces them with
	// their named forms and returns notes, once, for the profile. Either may be nil.
	StandIn func([]*stack.Location)
	Name    func([]*stack.Location) (notes []string)
}

// Filter picks the samples to add. The zero value picks all.
type Filter struct {
	// Event is the only event to add, or empty.
	Event string
	// Owner may be nil. It must judge a sample by its owner and context alone, since it is not asked about every one.
	Owner func(*stack.Sample) bool
	// Limited may be nil. It is told the index of each sample whose context is past a limit.
	Limited func(sample int)
}

// row holds numbers from a table's stacks and owners.
type row struct{ stack, owner uint32 }

// Table is a running sum of profiles. It may keep the locations and labels of its inputs, and changes none of them.
// It is not safe for concurrent use.
type Table struct {
	options   Options
	locations locations
	stacks    stacks
	owners    owners
	rows      numbering[row]
	// Every column has a total for every row.
	columns []*column

	start     time.Time
	duration  time.Duration
	notes     []string
	shown     string
	coarsened Coarsening
}

// New returns an empty table.
func New(options Options) *Table {
	t := &Table{options: options}
	t.locations = newLocations(options.Detail&Addresses != 0, t.bounded())
	t.owners = owners{detail: options.Detail, bounded: t.bounded(), limitsContexts: t.bounded() || options.LimitContexts, coarsened: &t.coarsened}
	t.owners.spans, t.owners.maxSpans = map[span]bool{}, cmp.Or(options.MaxSpans, defaultMaxSpans)
	return t
}

// Rows returns the most samples that the sum can have.
func (t *Table) Rows() int { return len(t.rows.keys) }

func (t *Table) bounded() bool { return t.options.MaxBytes > 0 }

// Add adds the samples of a profile that pass the filter. Events are matched by name. A gauge is not added to: it takes
// the state of the profile that ends last, or of those that end together the one that is added last.
func (t *Table) Add(profile *stack.Profile, filter Filter) {
	t.addTime(profile.Start, profile.Duration)
	for _, note := range profile.Notes {
		t.addNote(note)
	}
	t.shown = cmp.Or(t.shown, profile.DefaultEvent)
	feeds := t.feeds(profile, filter.Event)
	if len(t.rows.keys) == 0 && !t.bounded() {
		t.rows.reserve(len(profile.Samples))
		t.stacks.reserve(len(profile.Samples))
	}
	t.chooseSpans(profile, feeds, filter.Owner)
	owners, stacks := t.owners.finder(filter.Owner), &stackFinder{table: t}
	for i := range profile.Samples {
		sample := &profile.Samples[i]
		if !t.options.KeepZeros && !slices.ContainsFunc(feeds, func(f feed) bool { return t.takes(sample.Values[f.from]) }) {
			continue
		}
		owner := owners.find(sample)
		if !owner.wanted {
			continue
		}
		if owner.limited && filter.Limited != nil {
			filter.Limited(i)
		}
		number := t.rowOf(row{stacks.find(sample.Stack), owner.number})
		for _, f := range feeds {
			if value := sample.Values[f.from]; t.takes(value) {
				f.to.totals[number] = plus(f.to.totals[number], times(value, f.factor))
			}
		}
		if t.bounded() && t.bytes() > t.options.MaxBytes+len(t.owners.list)*t.ownerBytes() {
			t.takeStandIns()
			t.coarsen(func(s size) bool { return s.bytes <= t.options.MaxBytes*2/3 })
			stacks = &stackFinder{table: t} // coarsening numbers the locations anew
		}
	}
}

func (t *Table) takes(value int64) bool { return value > 0 || value < 0 && !t.bounded() }

func (t *Table) rowOf(r row) uint32 {
	number, added := t.rows.number(r)
	if added {
		for _, c := range t.columns {
			c.totals = append(c.totals, 0)
		}
	}
	return number
}

// addTime widens the time that the table covers. Profiles that do not say when they were taken follow one another.
func (t *Table) addTime(start time.Time, duration time.Duration) {
	switch end := t.start.Add(t.duration); {
	case start.IsZero() && t.start.IsZero():
		t.duration += duration
	case start.IsZero():
	case t.start.IsZero():
		t.start, t.duration = start, duration
	default:
		if start.Before(t.start) {
			t.start = start
		}
		t.duration = max(end.Sub(t.start), start.Add(duration).Sub(t.start))
	}
}

// addNote keeps the notes on coarsening apart, so that no number of others can crowd them out.
func (t *Table) addNote(note string) {
	if coarsened := CoarseningIn(note); coarsened != 0 {
		t.coarsened |= coarsened
	} else if len(t.notes) < maxNotes && !slices.Contains(t.notes, note) {
		t.notes = append(t.notes, note)
	}
}

// Last is Profile for a table without bounds that will not be used again. It lets go of each part as soon as it can.
func (t *Table) Last() *stack.Profile {
	t.rows.index, t.stacks.index, t.locations.index = nil, nil, nil
	users := make([]uint32, len(t.stacks.keys))
	for _, r := range t.rows.keys {
		users[r.stack]++
	}
	return t.profile(func(stack uint32) {
		if users[stack]--; users[stack] == 0 {
			t.stacks.keys[stack] = ""
		}
	})
}

// Trim lets go of what the profile would have no room for.
func (t *Table) Trim() {
	t.nameDeferred()
	if t.takeStandIns(); t.bounded() {
		t.coarsen(func(s size) bool {
			return s.frames <= t.options.MaxFrames && s.locations*unpackedLocationBytes <= t.options.MaxBytes
		})
	}
}

// Profile returns the sum so far, which spans the times of all inputs. The caller owns its stacks and values.
func (t *Table) Profile() *stack.Profile {
	t.Trim()
	return t.profile(func(uint32) {})
}

// profile tells copied of each row's stack.
func (t *Table) profile(copied func(stack uint32)) *stack.Profile {
	order := t.rows.all()
	if t.bounded() {
		order = t.sortedRows()
	}
	list := t.locations.all()
	profile := &stack.Profile{Start: t.start, Duration: t.duration, DefaultEvent: t.shown, Notes: slices.Concat(t.notes, t.coarsened.notes())}
	width, keepZeros := len(t.columns), t.options.KeepZeros
	values := make([]int64, len(order)*width)
	for i, c := range t.columns {
		profile.Types = append(profile.Types, t.read(c, order, func(at int, total int64) { values[at*width+i] = total }))
		keepZeros = keepZeros && !c.replaced // or every past state would stay
	}
	var stacks stacktable.Arena[*stack.Location]
	var frames []*stack.Location
	profile.Samples = slices.Grow(profile.Samples, len(order))
	for at, number := range order {
		r, totals := t.rows.keys[number], values[at*width:(at+1)*width:(at+1)*width]
		if keepZeros || slices.ContainsFunc(totals, func(total int64) bool { return total != 0 }) {
			sample := t.owners.list[r.owner]
			frames = t.stacks.keys[r.stack].stack(list, frames)
			sample.Stack, sample.Values = stacks.Clone(frames), totals
			profile.Samples = append(profile.Samples, sample)
		}
		copied(r.stack)
	}
	return profile
}
