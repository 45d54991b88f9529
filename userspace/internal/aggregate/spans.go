package aggregate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	defaultMaxSpans = 1000
	// ownersPerSpan is the room, on average, for the threads and other labels that a span is seen with.
	ownersPerSpan = 4
)

// span is the two ids of a context. They never repeat, so they have a limit of their own, and stay or go together.
type span struct{ trace, id string }

func spanOf(context map[string]string) (span, bool) {
	s := span{context[stack.TraceIDLabel], context[stack.SpanIDLabel]}
	return s, s.trace != "" && s.id != "" && s.trace != Rare && s.id != Rare
}

func (s span) addedTo(context map[string]string) map[string]string {
	with := make(map[string]string, len(context)+2)
	maps.Copy(with, context)
	with[stack.TraceIDLabel], with[stack.SpanIDLabel] = s.trace, s.id
	return with
}

// chooseSpans gives the room that is left to a profile's heaviest spans, since those are the slow requests.
// A span's weight is its share of each event.
func (t *Table) chooseSpans(profile *stack.Profile, feeds []feed, wants func(*stack.Sample) bool) {
	o := &t.owners
	if !o.limitsContexts || o.detail&Contexts == 0 || len(o.spans) >= o.maxSpans {
		return
	}
	totals := make([]float64, len(feeds))
	for i := range profile.Samples {
		for j, f := range feeds {
			totals[j] += float64(max(0, profile.Samples[i].Values[f.from]))
		}
	}
	weights := map[span]float64{}
	for i := range profile.Samples {
		sample := &profile.Samples[i]
		if s, has := spanOf(sample.Context); has && !o.spans[s] && (wants == nil || wants(sample)) {
			for j, f := range feeds {
				if value := sample.Values[f.from]; value > 0 {
					weights[s] += float64(value) / totals[j]
				}
			}
		}
	}
	heaviest := slices.SortedFunc(maps.Keys(weights), func(a, b span) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a.id, b.id), cmp.Compare(a.trace, b.trace))
	})
	for _, s := range heaviest[:min(len(heaviest), o.maxSpans-len(o.spans), cmp.Or(t.options.SpansPerProfile, o.maxSpans))] {
		o.spans[s] = true
	}
}

// internWithSpan limits the rest of a context as any other, so that spans use up none of that room.
func (o *owners) internWithSpan(s stack.Sample, ids span) uint32 {
	if o.spans[ids] {
		rest := s
		rest.Context = maps.Clone(s.Context)
		delete(rest.Context, stack.TraceIDLabel)
		delete(rest.Context, stack.SpanIDLabel)
		number := o.intern(rest)
		rest = o.list[number]
		rest.Context = ids.addedTo(rest.Context)
		key := keyOf(&rest)
		if number, known := o.numbers[key]; known {
			return number
		}
		if o.spanOwners < ownersPerSpan*o.maxSpans {
			o.spanOwners++
			return o.add(key, rest)
		}
	}
	*o.coarsened |= CoarseContexts
	s.Context = span{Rare, Rare}.addedTo(s.Context)
	return o.intern(s)
}
