package push

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Pyroscope's bounds on a label.
const (
	maxLabelName  = 1024
	maxLabelValue = 2048
)

// labels returns a new map with a sample's labels as the backend takes them.
func (b *backend) labels(sample *stack.Sample) map[string]string {
	labels := map[string]string{}
	add := func(name, value string) {
		name = b.labelName(name)
		if value != "" && len(name) <= maxLabelName && !strings.HasPrefix(name, "__") && (b.maxLabels == 0 || len(labels) < b.maxLabels) {
			labels[name] = labelValueOf(value)
		}
	}
	if b.needsService {
		add(serviceLabel, serviceName(sample))
	}
	// Where the backend takes only so many, those that say whose sample it is come first.
	for _, name := range slices.Concat([]string{serviceLabel, "node", "namespace", "pod", "container", "comm"}, slices.Sorted(maps.Keys(sample.Labels))) {
		add(name, sample.Labels[name])
	}
	return labels
}

func labelValueOf(value string) string {
	// A selector cannot hold U+FFFD, which a process name that was cut within a character ends in.
	value = strings.ReplaceAll(strings.ToValidUTF8(value, "\ufffd"), "\ufffd", "?")
	return strings.ToValidUTF8(value[:min(len(value), maxLabelValue)], "")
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
