package push

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// split cuts an interval into parts. A stored cursor counts parts, so an interval must give the same ones in the same
// order each time, and in each release.
func (b *backend) split(interval *stack.Profile, withContexts bool) (parts []part) {
	hasCPU := false
	for column, t := range interval.Types {
		isCPU := !hasCPU && t.Unit == "samples" && t.Period > 0
		hasCPU = hasCPU || isCPU
		event := b.extract(interval, column, isCPU, withContexts)
		parts = append(parts, b.pack(event, b.group(event.Samples))...)
	}
	return parts
}

// series is samples that a server files under the same labels.
type series struct {
	labels  map[string]string
	samples []stack.Sample
}

// alphabetical spells labels so that they sort by name and then by value, which is the order that stored cursors count in.
func alphabetical(labels map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		text.WriteString(name + "\x00" + labels[name] + "\x00")
	}
	return text.String()
}

// group sorts samples into series, and puts them in the backend's terms.
func (b *backend) group(samples []stack.Sample) []*series {
	type owner struct{ process, labels, context string }
	type filing struct {
		series *series
		labels map[string]string
	}
	type seriesKey struct{ order, labels, context string }
	filings, all := map[owner]filing{}, map[seriesKey]*series{}
	for _, sample := range samples {
		who := owner{process: sample.Process, labels: aggregate.LabelsKey(sample.Labels)}
		if b.contextPlace == onSeries {
			who.context = aggregate.LabelsKey(sample.Context)
		}
		f, known := filings[who]
		if !known {
			shared, own := b.divideLabels(b.labels(&sample))
			key := seriesKey{alphabetical(shared), aggregate.LabelsKey(shared), who.context}
			if all[key] == nil {
				all[key] = &series{labels: shared}
			}
			f = filing{all[key], own}
			filings[who] = f
		}
		f.series.samples = append(f.series.samples, stack.Sample{Stack: b.shorten(sample.Stack), Values: sample.Values, Labels: f.labels, Context: sample.Context})
	}
	var sorted []*series
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b seriesKey) int {
		return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.labels, b.labels), cmp.Compare(a.context, b.context))
	}) {
		sorted = append(sorted, all[key])
	}
	return sorted
}

// extract returns one event in the backend's terms. Process ids go, since each would start a series.
func (b *backend) extract(interval *stack.Profile, column int, isCPU, withContexts bool) *stack.Profile {
	t, scale := interval.Types[column], int64(1)
	switch {
	case isCPU:
		t.Event, t.Unit = b.cpu.Event, b.cpu.Unit
		if t.Unit == "nanoseconds" {
			scale = int64(t.Period)
		}
	case t.Event == "off-cpu":
		t.Event, t.Period = b.offCPU, 0
	case isMemory(t): // which export gives its usual name
	default:
		t.Event, t.Period = identifier(t.Event), 0
	}
	event := &stack.Profile{Types: []stack.SampleType{t}, Start: interval.Start, Duration: interval.Duration}
	for _, sample := range interval.Samples {
		if value := sample.Values[column]; value > 0 {
			var context map[string]string
			if withContexts && len(sample.Context) > 0 {
				context = b.context(sample.Context, b.labels(&sample))
			}
			event.Samples = append(event.Samples, stack.Sample{
				Stack: sample.Stack, Values: []int64{value * scale}, Process: sample.Process, Labels: sample.Labels, Context: context,
			})
		}
	}
	if t.Gauge {
		// Parca takes a profile with a duration for a difference, and would add the states up.
		event.Start, event.Duration = event.Start.Add(event.Duration), 0
	}
	return export.Merge(event)
}

// memoryName is the one under which Pyroscope and Parca show a profile as memory.
const memoryName = "memory"

func isMemory(t stack.SampleType) bool {
	event := strings.TrimSuffix(t.Event, stack.ObjectsSuffix)
	return event == stack.AllocEvent || event == stack.HeapEvent
}

var elided = stack.NewMarker("elided")

// shorten leaves out the middle of a stack whose leaf the server would cut off without a word.
func (b *backend) shorten(frames []*stack.Location) []*stack.Location {
	if b.maxDepth == 0 || len(frames) <= b.maxDepth {
		return frames
	}
	half := b.maxDepth / 2
	return slices.Concat(frames[:half], []*stack.Location{elided}, frames[len(frames)-half+1:])
}
