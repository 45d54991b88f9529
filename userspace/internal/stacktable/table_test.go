package stacktable

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stackweave/stackweave/userspace/stack"
)

var clock = []stack.SampleType{{Event: "cpu-clock", Unit: "samples", Period: time.Millisecond}}

// sampleOf takes names from the root on. Those that are joined by "+" are inlined into the first.
func sampleOf(value int64, names ...string) stack.Sample {
	sample := stack.Sample{Process: "shop", Values: []int64{value}}
	for _, name := range slices.Backward(names) {
		location := &stack.Location{}
		for _, function := range slices.Backward(strings.Split(name, "+")) {
			location.Lines = append(location.Lines, stack.Line{Function: function})
		}
		sample.Stack = append(sample.Stack, location)
	}
	return sample
}

func (t *Table) spell(row Row) string {
	var names []string
	for _, id := range row.Frames {
		names = append(names, t.Frames[id].Name)
	}
	return strings.Join(names, ";")
}

func TestRowsAndWeightsAreThoseOfPlainSums(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		profile := &stack.Profile{Types: clock}
		rows, weights := map[string]int64{}, map[string]Weight{}
		stacks := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "a+b", "b+b"}), 0, 4)
		for i, names := range rapid.SliceOf(stacks).Draw(t, "stacks") {
			value := int64(1 + i%3)
			profile.Samples = append(profile.Samples, sampleOf(value, names...))
			line := strings.ReplaceAll(strings.Join(append([]string{"shop"}, names...), ";"), "+", ";")
			rows[line] += value
			all := strings.Split(line, ";")
			leaf := all[len(all)-1]
			for _, name := range slices.Compact(slices.Sorted(slices.Values(all))) {
				weight := weights[name]
				if weight.Total += value; name == leaf {
					weight.Self += value
				}
				weights[name] = weight
			}
		}
		table, _ := New(profile, Options{})
		var lines []string
		for _, row := range table.Rows {
			if lines = append(lines, table.spell(row)); row.Values[0] != rows[table.spell(row)] {
				t.Fatalf("%s has %d, want %d", table.spell(row), row.Values[0], rows[table.spell(row)])
			}
		}
		if !slices.Equal(lines, slices.Sorted(maps.Keys(rows))) {
			t.Fatalf("got the rows %q", lines)
		}
		got, _ := table.Weights(0)
		for id, frame := range table.Frames {
			if got[id] != weights[frame.Name] {
				t.Fatalf("%s weighs %v, want %v", frame.Name, got[id], weights[frame.Name])
			}
		}
	})
}

func TestBaseAtAnotherRateKeepsItsSum(t *testing.T) {
	base := &stack.Profile{Types: []stack.SampleType{{Event: "cpu-clock", Unit: "samples", Period: time.Millisecond / 3}}}
	for range 300 {
		base.Samples = append(base.Samples, sampleOf(1, "old"))
	}
	table, err := New(&stack.Profile{Types: clock, Samples: []stack.Sample{sampleOf(7, "new")}}, Options{Base: base})
	if err != nil || len(table.Rows) != 2 || !slices.Equal(table.Rows[0].Values, []int64{7, 0}) || !slices.Equal(table.Rows[1].Values, []int64{0, 100}) {
		t.Fatalf("got %+v, %v", table, err)
	}
	base.Types[0] = stack.SampleType{Event: "off-cpu", Unit: "nanoseconds"}
	if _, err := New(&stack.Profile{Types: clock}, Options{Base: base}); err == nil || !strings.Contains(err.Error(), "off-cpu") {
		t.Errorf("a base of another event gave %v", err)
	}
}

func TestNamesArePrintable(t *testing.T) {
	table, _ := New(&stack.Profile{Types: clock, Samples: []stack.Sample{sampleOf(1, "a\x1b[2J\nb")}}, Options{})
	if line := table.spell(table.Rows[0]); strings.ContainsAny(line, "\x1b\n") || !strings.HasSuffix(line, "b") {
		t.Errorf("got %q", line)
	}
}
