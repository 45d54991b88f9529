package agent

import (
	"cmp"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// The chart has a band for each of the busiest processes, and one for the rest.
	bands       = 9
	keptPerStep = 64
	// A page that keeps up by itself may lag by maxLag, so that it never cuts an interval of the default length.
	// One that a user has just acted in may lag by maxFreshLag, which is also the shortest interval that is cut.
	maxLag      = 15 * time.Second
	maxFreshLag = time.Second
)

// chart is the page's totals over time. web/chart.js describes its fields.
type chart struct {
	Node      string          `json:"node"`
	From      int64           `json:"from"`
	To        int64           `json:"to"`
	Now       int64           `json:"now"`
	Begins    int64           `json:"begins"`
	Ends      int64           `json:"ends"`
	Events    []string        `json:"events"`
	Unit      string          `json:"unit"`
	Own       string          `json:"own"`
	OwnHidden bool            `json:"ownHidden"`
	Processes []string        `json:"processes"`
	Steps     []*step         `json:"steps"`
	Crashes   []history.Crash `json:"crashes"`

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

// serveChart gives only finished intervals. A range of those has the same samples in a link or a download as it had
// on the page, which one that ends in the open interval would not.
func (a *agent) serveChart(w http.ResponseWriter, r *http.Request) error {
	p, err := parametersOf(r, "from", "to", "fresh", "own")
	if err != nil {
		return err
	}
	from, to, err := p.timeRange("")
	if err != nil {
		return err
	}
	c := chart{
		Node: a.options.node, From: from.UnixMilli(), To: to.UnixMilli(), Now: p.now.UnixMilli(),
		Processes: []string{}, Steps: []*step{}, totals: map[string]float64{},
	}
	if c.filter, err = p.filter(); err != nil {
		return err
	}
	c.hideOwn(p)
	c.addTypes(a.sampler.types, 0)
	ends := a.finishEarly(to, p)
	c.Begins, c.Ends = a.history.Stats().Oldest.UnixMilli(), ends.UnixMilli()
	if to.After(ends) {
		to = ends
	}
	if from.Before(to) {
		if err := a.history.Totals(r.Context(), from, to, c.add); err != nil {
			return err
		}
	}
	c.Crashes = a.crashes(from, to, c.filter)
	c.finish()
	w.Header().Set("Content-Type", "application/json")
	return printable.NewEncoder(w).Encode(c)
}

// finishEarly ends the open interval if a range reaches into it and would otherwise lag. It returns how far the
// finished intervals go.
func (a *agent) finishEarly(to time.Time, p parameters) time.Time {
	lag := maxLag
	if p.Has("fresh") {
		lag = maxFreshLag
	}
	if ends := a.history.Finished(); to.After(ends) && p.now.Sub(ends) > lag {
		_ = a.history.Finish() // the interval then waits in memory, and the next scheduled one logs why
	}
	return a.history.Finished()
}

// hideOwn leaves the agent out of the events that count idle threads, of which it has many, unless it is asked for.
func (c *chart) hideOwn(p parameters) {
	if c.filter.Event != "off-cpu" && c.filter.Event != "wall" {
		return
	}
	name, _ := os.ReadFile("/proc/self/comm") // without it, nothing is hidden
	c.Own = strings.TrimSuffix(string(name), "\n")
	c.OwnHidden = c.Own != "" && p.Get("own") != "show" && !slices.Contains(p.Values["label"], "comm="+c.Own)
	if others := c.filter.Owner; c.OwnHidden {
		c.filter.Owner = func(sample *stack.Sample) bool { return sample.Process != c.Own && others(sample) }
	}
}

// addTypes returns what turns each column's values into the chart's unit, or zero for another event's column.
func (c *chart) addTypes(types []stack.SampleType, seconds float64) []float64 {
	scales := make([]float64, len(types))
	for i, sampleType := range types {
		if !slices.Contains(c.Events, sampleType.Event) {
			c.Events = append(c.Events, sampleType.Event)
		}
		switch {
		case sampleType.Event != c.filter.Event:
		case sampleType.Gauge: // a level, not a rate, so this undoes the division by the step's length
			c.Unit, scales[i] = sampleType.Unit, seconds
		case sampleType.Event == "off-cpu":
			c.Unit, scales[i] = "threads blocked", 1e-9
		case sampleType.Unit == "nanoseconds":
			c.Unit, scales[i] = "threads", 1e-9
		case sampleType.Period > 0:
			c.Unit, scales[i] = "cores", sampleType.Period.Seconds()
		case sampleType.Unit == "count":
			c.Unit, scales[i] = "events/s", 1
		default:
			c.Unit, scales[i] = sampleType.Unit+"/s", 1
		}
	}
	return scales
}

func (c *chart) add(profile *stack.Profile) {
	s := &step{
		Start: profile.Start.UnixMilli(), End: profile.Start.Add(profile.Duration).UnixMilli(),
		Crashes: map[string]float64{}, byProcess: map[string]float64{},
	}
	scales := c.addTypes(profile.Types, s.seconds())
	for _, sample := range profile.Samples {
		if !c.filter.Owner(&sample) {
			continue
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
		c.totals[process] += amount
	}
	c.Steps = append(c.Steps, s)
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
func (c *chart) finish() {
	c.Processes = append(c.Processes, largest(c.totals, bands)...)
	for _, s := range c.Steps {
		seconds, rest := s.seconds(), s.total
		for _, process := range c.Processes {
			s.Values, rest = append(s.Values, s.byProcess[process]/seconds), rest-s.byProcess[process]
		}
		if rest < s.total*1e-9 {
			rest = 0 // only rounding is left
		}
		s.Values = append(s.Values, rest/seconds)
	}
}
