// Package timeline works on timelines: it narrows them, adds them up, lays their threads out, and follows a wait to its
// cause. It does no I/O, and changes none of its inputs.
package timeline

import (
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/filter"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Clip returns the part of a timeline from one time until before another. A wait counts for the part inside.
func Clip(t *stack.Timeline, from, to time.Duration) *stack.Timeline {
	part := *t
	part.Duration, part.Moments = min(to, t.Duration)-from, nil
	part.Start = t.Start.Add(from)
	for _, m := range t.Moments {
		if m.Time >= to || m.Time < from && m.End() <= from {
			continue
		}
		if m.IsWait() {
			start, woken, end := max(m.Time, from), m.Woken(), min(m.End(), to)
			m.Time, m.Value, m.Queued = start, int64(end-start), max(0, end-max(woken, start))
			if woken > to { // the part must not say that it was woken at its end
				m.Waker, m.WakerStack = 0, 0
			}
		}
		m.Time -= from
		part.Moments = append(part.Moments, m)
	}
	return &part
}

// Keep returns a timeline with only some moments.
func Keep(t *stack.Timeline, wanted func(stack.Moment) bool) *stack.Timeline {
	part := *t
	part.Moments = slices.DeleteFunc(slices.Clone(t.Moments), func(m stack.Moment) bool { return !wanted(m) })
	return &part
}

// KeptBy returns a test for the moments whose samples a filter keeps.
func KeptBy(t *stack.Timeline, f filter.Filter) func(stack.Moment) bool {
	// Each sample's value is its index, to know it again.
	sums := Sum(t, true)
	for i := range sums.Samples {
		sums.Samples[i].Values[0] = int64(i)
	}
	kept := make([]bool, len(sums.Samples))
	for _, sample := range f.Apply(sums.Profile).Samples {
		kept[sample.Values[0]] = true
	}
	return func(m stack.Moment) bool { return kept[sums.Of[m.Activity].Sample] }
}

// Filter returns what a filter keeps of a timeline, which may be nil.
func Filter(t *stack.Timeline, f filter.Filter) *stack.Timeline {
	if t == nil {
		return nil
	}
	part := Keep(t, KeptBy(t, f))
	// HideKernel alone drops no sample, so each stack keeps its index.
	stacks := &stack.Profile{Samples: make([]stack.Sample, len(t.Stacks))}
	for i, frames := range t.Stacks {
		stacks.Samples[i].Stack = frames
	}
	part.Stacks = nil
	for _, sample := range (filter.Filter{HideKernel: f.HideKernel}).Apply(stacks).Samples {
		part.Stacks = append(part.Stacks, sample.Stack)
	}
	return part
}
