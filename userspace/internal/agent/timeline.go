package agent

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// The timeline has a band for each of the busiest processes, and one for the rest.
	bands       = 9
	keptPerStep = 64
)

// timeline is what the page draws. web/timeline.js describes its fields.
type timeline struct {
	Node      string              `json:"node"`
	From      int64               `json:"from"`
	To        int64               `json:"to"`
	Events    []string            `json:"events"`
	Unit      string              `json:"unit"`
	Processes []string            `json:"processes"`
	Steps     []*step             `json:"steps"`
	Labels    map[string][]string `json:"labels"`

	filter aggregate.Filter
	totals map[string]float64
}

type step struct {
	Start   int64              `json:"start"`
	End     int64              `json:"end"`
	Values  []float64          `json:"values"`
	Crashes map[string]float64 `json:"crashes,omitempty"`

	total     float64
	byProcess map[string]float64
}

func (s *step) seconds() float64 { return float64(max(1, s.End-s.Start)) / 1000 }

func (a *agent) serveTimeline(w http.ResponseWriter, r *http.Request) error {
	p, err := parametersOf(r, "from", "to")
	if err != nil {
		return err
	}
	from, to, err := p.span("")
	if err != nil {
		return err
	}
	t := timeline{
		Node: a.options.node, From: from.UnixMilli(), To: to.UnixMilli(), Processes: []string{}, Steps: []*step{},
		Labels: map[string][]string{}, totals: map[string]float64{},
	}
	if t.filter, err = p.filter(); err != nil {
		return err
	}
	t.addTypes(a.sampler.types, 0)
	if err := a.history.Totals(r.Context(), from, to, t.add); err != nil {
		return err
	}
	t.finish()
	w.Header().Set("Content-Type", "application/json")
	return printable.NewEncoder(w).Encode(t)
}

// addTypes returns what turns each column's values into the timeline's unit, or zero for another event's column.
func (t *timeline) addTypes(types []stack.SampleType, seconds float64) []float64 {
	scales := make([]float64, len(types))
	for i, sampleType := range types {
		if !slices.Contains(t.Events, sampleType.Event) {
			t.Events = append(t.Events, sampleType.Event)
		}
		switch {
		case sampleType.Event != t.filter.Event:
		case sampleType.Gauge: // a level, not a rate, so this undoes the division by the step's length
			t.Unit, scales[i] = sampleType.Unit, seconds
		case sampleType.Unit == "nanoseconds":
			t.Unit, scales[i] = "threads", 1e-9
		case sampleType.Period > 0:
			t.Unit, scales[i] = "CPUs", sampleType.Period.Seconds()
		case sampleType.Unit == "count":
			t.Unit, scales[i] = "events/s", 1
		default:
			t.Unit, scales[i] = sampleType.Unit+"/s", 1
		}
	}
	return scales
}

func (t *timeline) add(profile *stack.Profile) {
	s := &step{
		Start: profile.Start.UnixMilli(), End: profile.Start.Add(profile.Duration).UnixMilli(),
		Crashes: map[string]float64{}, byProcess: map[string]float64{},
	}
	scales := t.addTypes(profile.Types, s.seconds())
	for _, sample := range profile.Samples {
		if !t.filter.Owner(&sample) {
			continue
		}
		t.offer("comm", sample.Process)
		if sample.Thread != "" {
			t.offer("thread", labelOf("thread", &sample))
		}
		for _, labels := range []map[string]string{sample.Labels, sample.Context} {
			for name := range labels {
				t.offer(name, labelOf(name, &sample))
			}
		}
		for i, value := range sample.Values {
			if amount := float64(value) * scales[i]; amount > 0 {
				s.byProcess[sample.Process] += amount
				s.total += amount
			}
			if value > 0 && profile.Types[i].Event == crashEvent {
				s.Crashes[sample.Process] += float64(value)
			}
		}
	}
	s.byProcess, s.Crashes = keepLargest(s.byProcess), keepLargest(s.Crashes)
	for process, amount := range s.byProcess {
		t.totals[process] += amount
	}
	t.Steps = append(t.Steps, s)
}

// offer notes a label's value as one to filter by.
func (t *timeline) offer(name, value string) {
	values, known := t.Labels[name]
	at, found := slices.BinarySearch(values, value)
	if !found && len(values) < maxLabelValues && (known || len(t.Labels) < maxLabelNames) {
		t.Labels[name] = slices.Insert(values, at, value)
	}
}

func largest(amounts map[string]float64, count int) []string {
	names := slices.SortedFunc(maps.Keys(amounts), func(a, b string) int {
		return cmp.Or(cmp.Compare(amounts[b], amounts[a]), cmp.Compare(a, b))
	})
	return names[:min(len(names), count)]
}

func keepLargest(amounts map[string]float64) map[string]float64 {
	if len(amounts) <= keptPerStep {
		return amounts
	}
	kept := map[string]float64{}
	for _, name := range largest(amounts, keptPerStep) {
		kept[name] = amounts[name]
	}
	return kept
}

// finish picks the bands, and turns each step's amounts into rates.
func (t *timeline) finish() {
	t.Processes = append(t.Processes, largest(t.totals, bands)...)
	for _, s := range t.Steps {
		seconds, rest := s.seconds(), s.total
		for _, process := range t.Processes {
			s.Values, rest = append(s.Values, s.byProcess[process]/seconds), rest-s.byProcess[process]
		}
		if rest < s.total*1e-9 {
			rest = 0 // only rounding is left
		}
		s.Values = append(s.Values, rest/seconds)
	}
}
