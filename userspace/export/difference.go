package export

import (
	"fmt"
	"math"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// source says where a value is in another profile's samples, and what brings it to our unit. A column of -1 reads as zero.
type source struct {
	column int
	scale  float64
}

func (s source) value(sample *stack.Sample) int64 {
	switch {
	case s.column < 0:
		return 0
	case s.scale == 1:
		return sample.Values[s.column]
	}
	return int64(math.Round(float64(sample.Values[s.column]) * s.scale))
}

// nanoseconds returns the time that a value of 1 stands for, or zero if it is not a time.
func nanoseconds(t stack.SampleType) int64 {
	switch t.Unit {
	case "nanoseconds":
		return 1
	case "samples":
		return int64(t.Period)
	}
	return 0
}

// sameMeasure reports whether two types count the same thing, even if at different rates.
func sameMeasure(a, b stack.SampleType) bool {
	return a.Event == b.Event && (a.Unit == b.Unit || nanoseconds(a) > 0 && nanoseconds(b) > 0)
}

// baseSources finds each type in a base profile. A base that was sampled at another rate is brought to ours.
func baseSources(types []stack.SampleType, base *stack.Profile) ([]source, error) {
	sources, found := make([]source, len(types)), len(base.Samples) == 0
	for i, t := range types {
		column := slices.IndexFunc(base.Types, func(other stack.SampleType) bool { return sameMeasure(t, other) })
		sources[i] = source{column, 1}
		if column < 0 {
			continue
		}
		found = true
		if ours, theirs := nanoseconds(t), nanoseconds(base.Types[column]); ours > 0 && theirs > 0 {
			sources[i].scale = float64(theirs) / float64(ours)
		}
	}
	if !found {
		return nil, fmt.Errorf("the base has no %s: it has %s", listEvents(eventsOf(&stack.Profile{Types: types})), listEvents(eventsOf(base)))
	}
	return sources, nil
}

// withNegatedBase returns a difference in the way of pprof's -diff_base: the base's samples are labelled and negative.
func withNegatedBase(p, base *stack.Profile) (*stack.Profile, error) {
	sources, err := baseSources(p.Types, base)
	if err != nil {
		return nil, err
	}
	difference := *p
	difference.Samples = slices.Concat(p.Samples, base.Samples)
	labels := map[string]string{"pprof::base": "true"}
	for i := range base.Samples {
		negated := &difference.Samples[len(p.Samples)+i]
		negated.Labels, negated.Values = labels, make([]int64, len(sources))
		for j, source := range sources {
			negated.Values[j] = -source.value(&base.Samples[i])
		}
	}
	return &difference, nil
}
