package push

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The bounds on a part, well inside those of the strictest backend: Pyroscope takes 2 MB and 16,000 samples at once.
const (
	maxPartBytes   = 1 << 20
	maxPartSamples = 10_000
	maxLabelName   = 1024
	maxLabelValue  = 2048
)

// part is what one request holds: samples of one event.
type part struct {
	*stack.Profile
	// series has the labels that were taken from all the samples.
	series map[string]string
}

// split cuts an interval into parts. It gives the same parts each time, so that a restart can go on in the middle.
func (b *backend) split(interval *stack.Profile) (parts []part) {
	hasCPU := false
	for column, t := range interval.Types {
		isCPU := !hasCPU && t.Unit == "samples" && t.Period > 0
		hasCPU = hasCPU || isCPU
		event := b.extract(interval, column, isCPU)
		groups := map[string][]stack.Sample{}
		for _, sample := range event.Samples {
			value := sample.Labels[b.seriesLabel]
			groups[value] = append(groups[value], sample)
		}
		for _, value := range slices.Sorted(maps.Keys(groups)) {
			var series map[string]string
			if value != "" {
				series = map[string]string{b.seriesLabel: value}
			}
			for _, samples := range cut(groups[value]) {
				for _, sample := range samples {
					delete(sample.Labels, b.seriesLabel)
				}
				profile := *event
				profile.Samples = samples
				parts = append(parts, part{&profile, series})
			}
		}
	}
	return parts
}

// extract returns one event in the backend's terms. Process ids go, since each would start a series.
func (b *backend) extract(interval *stack.Profile, column int, isCPU bool) *stack.Profile {
	t, scale := interval.Types[column], int64(1)
	switch {
	case isCPU:
		t.Event, t.Unit = b.cpu.Event, b.cpu.Unit
		if t.Unit == "nanoseconds" {
			scale = int64(t.Period)
		}
	case t.Event == "off-cpu":
		t.Event, t.Period = b.offCPU, 0
	default:
		t.Event, t.Period = identifier(t.Event), 0
	}
	event := &stack.Profile{Types: []stack.SampleType{t}, Start: interval.Start, Duration: interval.Duration}
	for _, sample := range interval.Samples {
		if value := sample.Values[column]; value > 0 {
			event.Samples = append(event.Samples, stack.Sample{
				Stack: sample.Stack, Values: []int64{value * scale}, Process: sample.Process, Labels: sample.Labels,
			})
		}
	}
	event = export.Merge(event)
	for i := range event.Samples {
		sample := &event.Samples[i]
		sample.Stack, sample.Labels, sample.Process = b.shorten(sample.Stack), b.labels(sample), ""
	}
	return event
}

// identifier spells a name as Prometheus would take it.
func identifier(name string) string {
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, name)
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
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

// labels returns a new map with a sample's labels as the backend takes them.
func (b *backend) labels(sample *stack.Sample) map[string]string {
	labels := map[string]string{}
	add := func(name, value string) {
		if value != "" && len(name) <= maxLabelName && !strings.HasPrefix(name, "__") && (b.maxLabels == 0 || len(labels) < b.maxLabels) {
			value = strings.ToValidUTF8(value, "\ufffd")
			labels[cmp.Or(b.labelNames[name], name)] = strings.ToValidUTF8(value[:min(len(value), maxLabelValue)], "")
		}
	}
	if b.serviceLabel != "" {
		add(b.serviceLabel, serviceName(sample))
	}
	for _, name := range slices.Concat([]string{"service_name", "node", "namespace", "pod", "container", "comm"}, slices.Sorted(maps.Keys(sample.Labels))) {
		add(name, sample.Labels[name])
	}
	return labels
}

func serviceName(sample *stack.Sample) string {
	labels := sample.Labels
	if labels["namespace"] != "" && labels["container"] != "" {
		return labels["namespace"] + "/" + labels["container"]
	}
	unit, isService := strings.CutSuffix(labels["systemd_unit"], ".service")
	if !isService || strings.HasPrefix(unit, "user@") {
		unit = ""
	}
	// Kernel threads have a CPU's number after a slash.
	process, _, _ := strings.Cut(sample.Process, "/")
	return cmp.Or(labels["container"], unit, process, "unknown")
}

// cut divides samples so that no run is too large, by an estimate that errs on the high side.
func cut(samples []stack.Sample) (runs [][]stack.Sample) {
	start, size := 0, newSizer()
	for i := range samples {
		if size.add(&samples[i]); i > start && (size.bytes > maxPartBytes || i-start == maxPartSamples) {
			runs = append(runs, samples[start:i])
			start, size = i, newSizer()
			size.add(&samples[i])
		}
	}
	return append(runs, samples[start:])
}

type sizer struct {
	bytes     int
	locations map[*stack.Location]bool
	texts     map[string]bool
}

func newSizer() *sizer {
	return &sizer{locations: map[*stack.Location]bool{}, texts: map[string]bool{}}
}

func (s *sizer) add(sample *stack.Sample) {
	s.bytes += 32 + 3*len(sample.Stack)
	for name, value := range sample.Labels {
		s.bytes += 10
		s.addTexts(name, value)
	}
	for _, location := range sample.Stack {
		if s.locations[location] {
			continue
		}
		s.locations[location] = true
		s.bytes += 48 + 48*location.Depth()
		s.addTexts(location.Name(0))
		if location.Object != nil {
			s.addTexts(location.Object.Path, location.Object.BuildID)
		}
		for _, line := range location.Lines {
			s.addTexts(line.Function, line.SystemName, line.File, line.Package)
		}
	}
}

func (s *sizer) addTexts(texts ...string) {
	for _, text := range texts {
		if !s.texts[text] {
			s.texts[text] = true
			s.bytes += 4 + len(text)
		}
	}
}
