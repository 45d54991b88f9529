package stacktable

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Events returns the name of each type.
func Events(types []stack.SampleType) []string {
	events := make([]string, len(types))
	for i, t := range types {
		events[i] = t.Event
	}
	return events
}

// List joins events for a message.
func List(events []string) string { return printable.String(strings.Join(events, ", ")) }

// Column returns the index of an event, or 0 if the profile does not have it.
func Column(p *stack.Profile, event string) int { return max(0, slices.Index(Events(p.Types), event)) }

// Nanoseconds returns the time that a value of 1 stands for, or zero if it is not a time.
func Nanoseconds(t stack.SampleType) int64 {
	switch t.Unit {
	case "nanoseconds":
		return 1
	case "samples":
		return int64(t.Period)
	}
	return 0
}

// Alike reports whether two types measure the same, even if at different rates.
func Alike(a, b stack.SampleType) bool {
	return a.Event == b.Event && (a.Unit == b.Unit || Nanoseconds(a) > 0 && Nanoseconds(b) > 0)
}

// Find returns the index of the type that is Alike with t, or -1.
func Find(types []stack.SampleType, t stack.SampleType) int {
	return slices.IndexFunc(types, func(other stack.SampleType) bool { return Alike(t, other) })
}

// Restate returns a copy of a base profile that has the given types. An event that it lacks is zero, and one that was
// sampled at another rate is scaled.
func Restate(base *stack.Profile, types []stack.SampleType) (*stack.Profile, error) {
	restated := &stack.Profile{Types: types, Samples: slices.Clone(base.Samples)}
	var values Arena[int64]
	zeros := make([]int64, len(types))
	for i := range restated.Samples {
		restated.Samples[i].Values = values.Clone(zeros)
	}
	found := len(base.Samples) == 0
	for to, t := range types {
		from := Find(base.Types, t)
		if from < 0 {
			continue
		}
		found = true
		ours, theirs := Nanoseconds(t), Nanoseconds(base.Types[from])
		var carried float64 // what rounding left over, so that many small values keep their sum
		for i := range base.Samples {
			value := base.Samples[i].Values[from]
			if ours > 0 && theirs > 0 && ours != theirs {
				exact := float64(value)*float64(theirs)/float64(ours) + carried
				value = int64(math.Floor(exact + 0.5))
				carried = exact - float64(value)
			}
			restated.Samples[i].Values[to] = value
		}
	}
	if !found {
		return nil, fmt.Errorf("the base has no %s in the same unit: it has %s", List(Events(types)), List(Events(base.Types)))
	}
	return restated, nil
}

// Amount spells a time or a size with its unit, and any other value as a bare number.
func Amount(value int64, unit string) string {
	var names []string
	step := 1000.0
	switch unit {
	case "nanoseconds":
		names = []string{"ns", "µs", "ms", "s"}
	case "bytes":
		names, step = []string{"B", "KiB", "MiB", "GiB", "TiB"}, 1024
	default:
		return strconv.FormatInt(value, 10)
	}
	scaled, decimals := float64(value), 0
	for math.Abs(scaled) >= step && len(names) > 1 {
		scaled, names, decimals = scaled/step, names[1:], 2
	}
	return fmt.Sprintf("%.*f %s", decimals, scaled, names[0])
}

// Quantity is Amount with a word for what a bare number counts.
func Quantity(value int64, unit string) string {
	switch unit {
	case "nanoseconds", "bytes":
		return Amount(value, unit)
	case "count":
		unit = "events"
	}
	if value == 1 && (unit == "samples" || unit == "events") {
		unit = strings.TrimSuffix(unit, "s")
	}
	return Amount(value, unit) + " " + printable.String(unit)
}

// Percent returns a part's share of a whole, which may be zero.
func Percent(part, whole int64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * float64(part) / float64(whole)
}
