package push

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// A context starts a series beside each process's own, so a backend gets only so many in a day. The first to come are kept.
const (
	maxContextNames  = 32
	maxContextValues = 100
	maxContextSeries = 1000
	contextMemory    = 24 * time.Hour
)

// ownNames are the agent's labels that a process may lack. It must not be able to give them to itself.
var ownNames = []string{serviceLabel, "node", "namespace", "pod", "container", "comm", "executable", "container_id", "cgroup", "systemd_unit"}

// context returns a context in the backend's terms, beside the labels of its process.
func (b *backend) context(context, labels map[string]string) map[string]string {
	if len(context) == 0 {
		return nil
	}
	kept := map[string]string{}
	_, _, hasSpan := stack.SpanOf(context)
	for _, ours := range slices.Sorted(maps.Keys(context)) {
		name, value := b.contextName(ours), labelValueOf(context[ours])
		_, isTaken := labels[name]
		isOwn := slices.ContainsFunc(ownNames, func(own string) bool { return name == own || name == b.labelName(own) })
		isUnwantedSpan := isSpanLabel(name) && (!hasSpan || name != ours || !slices.Contains(b.spanLabels, name))
		isValid := name != "" && value != "" && !strings.HasPrefix(name, "__")
		hasRoom := b.maxLabels == 0 || len(labels)+len(kept) < b.maxLabels
		if isValid && hasRoom && !isTaken && !isOwn && !isUnwantedSpan {
			kept[name] = value
		}
	}
	return kept
}

// isSpanLabel tells the labels that a backend either keeps out of its series or does not get.
func isSpanLabel(name string) bool { return name == stack.TraceIDLabel || name == stack.SpanIDLabel }

// contextLimits holds what one backend has been sent.
type contextLimits struct {
	since  time.Time
	values map[string]map[string]bool
	// series has each combination of a series' labels, a sample's own and a context.
	series map[[3]string]bool
}

// apply returns a part with its contexts within the limits, and where the backend takes them. It also counts the stacks
// that have lost something. It comes after packing, so that what it remembers cannot change where an interval is cut.
func (l *contextLimits) apply(b *backend, p part) (_ part, limited uint64) {
	if l.values == nil || p.header.Start.Sub(l.since) >= contextMemory {
		*l = contextLimits{p.header.Start, map[string]map[string]bool{}, map[[3]string]bool{}}
	}
	all, indexes := p.series, map[string]int{}
	p.series = nil
	for _, s := range all {
		for _, sample := range s.samples {
			labels, context := s.labels, l.limit(s.labels, &sample)
			if !maps.Equal(context, sample.Context) {
				limited++
			}
			switch sample.Context = nil; b.contextPlace {
			case onSample:
				sample.Labels = joined(sample.Labels, context)
			case onSeries:
				labels = joined(labels, context)
			case asContext:
				sample.Context = context
			}
			key := aggregate.LabelsKey(labels)
			if _, known := indexes[key]; !known {
				indexes[key], p.series = len(p.series), append(p.series, series{labels: labels})
			}
			p.series[indexes[key]].samples = append(p.series[indexes[key]].samples, sample)
		}
	}
	return p, limited
}

// limit returns what may be sent of a sample's context. shared is the labels of its series.
func (l *contextLimits) limit(shared map[string]string, sample *stack.Sample) map[string]string {
	context := sample.Context
	if len(context) == 0 {
		return nil
	}
	kept, span := map[string]string{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(context)) {
		value := context[name]
		if isSpanLabel(name) {
			span[name] = value
			continue
		}
		if l.values[name] == nil && len(l.values) < maxContextNames {
			l.values[name] = map[string]bool{}
		}
		switch values := l.values[name]; {
		case values == nil:
		case values[value] || value != aggregate.Rare && len(values) < maxContextValues:
			values[value], kept[name] = true, value
		default:
			kept[name] = aggregate.Rare
		}
	}
	key := [3]string{aggregate.LabelsKey(shared), aggregate.LabelsKey(sample.Labels), aggregate.LabelsKey(kept)}
	if len(kept) == 0 || !l.series[key] && len(l.series) >= maxContextSeries {
		return span
	}
	l.series[key] = true
	return joined(kept, span)
}

func joined(labels, more map[string]string) map[string]string {
	if len(more) == 0 {
		return labels
	}
	all := maps.Clone(more)
	maps.Copy(all, labels)
	return all
}
