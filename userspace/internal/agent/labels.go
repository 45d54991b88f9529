package agent

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/filter"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxLabelNames  = 64
	maxLabelValues = 1000
	warningHeader  = "Stackweave-Warning"
)

// labelList is the answer of /api/v1/labels.
type labelList struct {
	Labels map[string][]string `json:"labels"`
	// Truncated says that there are more names or values.
	Truncated bool `json:"truncated"`
}

// serveLabels lists what a range can be filtered by: the labels of the samples that pass the request's own filters.
func (a *agent) serveLabels(w http.ResponseWriter, r *http.Request) error {
	p, err := parametersOf(r, "from", "to")
	if err != nil {
		return err
	}
	from, to, err := p.timeRange("")
	if err != nil {
		return err
	}
	picked, err := p.filter()
	if err != nil {
		return err
	}
	picked.Event = p.Get("event")
	list, recorded := labelList{Labels: map[string][]string{}}, picked.Event == ""
	err = a.history.Totals(r.Context(), from, to, func(profile *stack.Profile) {
		recorded = recorded || slices.ContainsFunc(profile.Types, func(t stack.SampleType) bool { return t.Event == picked.Event })
		list.add(profile, picked)
	})
	if err == nil && !recorded {
		_, err = a.typeOf(picked.Event)
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return printable.NewEncoder(w).Encode(list)
}

func (l *labelList) add(profile *stack.Profile, picked aggregate.Filter) {
	for i := range profile.Samples {
		sample, counts := &profile.Samples[i], false
		for column, t := range profile.Types {
			counts = counts || sample.Values[column] > 0 && (picked.Event == "" || picked.Event == t.Event)
		}
		if counts && picked.Owner(sample) {
			for name := range filter.LabelNames(sample) {
				l.offer(name, filter.LabelOf(name, sample))
			}
		}
	}
}

func (l *labelList) offer(name, value string) {
	values, known := l.Labels[name]
	switch at, found := slices.BinarySearch(values, value); {
	case found:
	case len(values) < maxLabelValues && (known || len(l.Labels) < maxLabelNames):
		l.Labels[name] = slices.Insert(values, at, value)
	default:
		l.Truncated = true
	}
}

// warning has a handler's answer say when a filter names a label that nothing in the range has. Such a filter is most
// often a slip, but is no error: the label may be there tomorrow.
func (a *agent) warning(serve handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if unknown, known := a.unknownLabels(r.Context(), parametersIn(r.URL.Query())); len(unknown) > 0 {
			w.Header().Set(warningHeader, fmt.Sprintf("no label %s in this range: there are %s", spell(unknown), spell(known)))
		}
		return serve(w, r)
	}
}

// unknownLabels leaves mistakes to the handler, which meets them too. It reads only until it has seen every name.
func (a *agent) unknownLabels(ctx context.Context, p parameters) (unknown, known []string) {
	for _, text := range p.Values["label"] {
		if name := filter.LabelIn(text); name != "" && name != "comm" && !slices.Contains(unknown, name) {
			unknown = append(unknown, name)
		}
	}
	from, to, err := p.timeRange("")
	if err != nil || len(unknown) == 0 {
		return nil, nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	seen := map[string]bool{}
	err = a.history.Totals(ctx, from, to, func(profile *stack.Profile) {
		for i := range profile.Samples {
			for name := range filter.LabelNames(&profile.Samples[i]) {
				if len(seen) < maxLabelNames || slices.Contains(unknown, name) {
					seen[name] = true
				}
			}
		}
		if unknown = slices.DeleteFunc(unknown, func(name string) bool { return seen[name] }); len(unknown) == 0 {
			stop()
		}
	})
	if err != nil || len(seen) == 0 {
		return nil, nil
	}
	return unknown, slices.Sorted(maps.Keys(seen))
}

// spell lists names in ASCII, for a header.
func spell(names []string) string {
	spelt := make([]string, len(names))
	for i, name := range names {
		spelt[i] = fmt.Sprintf("%+.40q", name)
	}
	return strings.Join(spelt, ", ")
}
