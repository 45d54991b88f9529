package history

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// totals lets the chart be drawn without reading stacks.
type totals struct {
	Events    []eventType     `json:"events"`
	Processes []processTotals `json:"processes"`
}

type eventType struct {
	Event  string        `json:"event"`
	Unit   string        `json:"unit"`
	Period time.Duration `json:"period"`
	Gauge  bool          `json:"gauge,omitempty"`
}

// processTotals has the values of a whole process. Where they are of several threads or contexts, Parts divides them.
type processTotals struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	part
	Parts []part `json:"parts,omitempty"`
}

type part struct {
	Thread  string            `json:"thread,omitempty"`
	Context map[string]string `json:"context,omitempty"`
	Values  []int64           `json:"values"`
}

func totalsOf(profile *stack.Profile) totals {
	bare := stack.Profile{Types: profile.Types, Samples: make([]stack.Sample, len(profile.Samples))}
	for i, sample := range profile.Samples {
		sample.Stack = nil
		bare.Samples[i] = sample
	}
	options := mergedFile
	options.SpansPerProfile = 0
	sum := aggregate.New(options)
	sum.Add(&bare, aggregate.Filter{})
	summed := sum.Profile()
	var t totals
	for _, e := range summed.Types {
		t.Events = append(t.Events, eventType{e.Event, e.Unit, e.Period, e.Gauge})
	}
	indexes := map[[2]string]int{}
	for _, sample := range summed.Samples {
		key, one := [2]string{sample.Process, aggregate.LabelsKey(sample.Labels)}, part{sample.Thread, sample.Context, sample.Values}
		if i, known := indexes[key]; known {
			t.Processes[i].add(one)
		} else {
			indexes[key], t.Processes = len(t.Processes), append(t.Processes, processTotals{Name: sample.Process, Labels: sample.Labels, part: one})
		}
	}
	return t
}

func (p *processTotals) add(one part) {
	if p.Parts == nil {
		p.Parts, p.part = []part{p.part}, part{Values: append([]int64{}, p.Values...)}
	}
	p.Parts = append(p.Parts, one)
	for i, value := range one.Values {
		p.Values[i] += value
	}
}

// decodeTotals returns a profile whose samples have no stacks.
func decodeTotals(first []byte, _ *bufio.Reader) (*stack.Profile, error) {
	field, ok := bytes.CutPrefix(first, binary.AppendUvarint(nil, totalsTag))
	_, lengthBytes := binary.Uvarint(field)
	if !ok || lengthBytes <= 0 {
		return nil, errors.New("no totals")
	}
	var t totals
	if err := json.Unmarshal(field[lengthBytes:], &t); err != nil {
		return nil, err
	}
	profile := &stack.Profile{}
	for _, e := range t.Events {
		profile.Types = append(profile.Types, stack.SampleType{Event: e.Event, Unit: e.Unit, Period: e.Period, Gauge: e.Gauge})
	}
	for _, process := range t.Processes {
		if len(process.Parts) == 0 {
			process.Parts = []part{process.part}
		}
		for _, one := range process.Parts {
			if len(one.Values) != len(t.Events) {
				return nil, errors.New("totals do not match their events")
			}
			profile.Samples = append(profile.Samples,
				stack.Sample{Process: process.Name, Labels: process.Labels, Thread: one.Thread, Context: one.Context, Values: one.Values})
		}
	}
	return profile, nil
}
