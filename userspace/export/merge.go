package export

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

const maxNotes = 100

// Merger adds up profiles. Samples are one if their stacks, processes, threads and labels are equal, so clear a field,
// such as PID, to merge over it. It keeps locations and labels of its inputs, and changes none of them.
// The zero value is ready to use.
type Merger struct {
	merged stack.Profile

	texts     numbering[string]
	objects   numbering[stack.Object]
	labelSets numbering[string]
	// The keys of these two maps are numbers from the tables above, as varints.
	locationIDs map[string]uint64
	sampleIDs   map[string]int

	locations []*stack.Location
	stacks    stacktable.Arena[*stack.Location]
	values    stacktable.Arena[int64]
	scratch   []byte
}

// Merge returns the sum of some profiles.
func Merge(profiles ...*stack.Profile) *stack.Profile {
	var m Merger
	for _, p := range profiles {
		m.Add(p)
	}
	return m.Profile()
}

// Profile returns the sum so far, which spans the times of all inputs. The next Add changes it.
func (m *Merger) Profile() *stack.Profile {
	merged := m.merged
	return &merged
}

// Add adds a profile. Its events are matched by name. One that was sampled at two rates is restated in nanoseconds.
func (m *Merger) Add(p *stack.Profile) {
	if m.sampleIDs == nil {
		m.sampleIDs, m.locationIDs = make(map[string]int, len(p.Samples)), map[string]uint64{}
	}
	m.addSpan(p.Start, p.Duration)
	for _, note := range p.Notes {
		m.addNote(note)
	}
	columns, scales := m.addTypes(p.Types)
	locations, labelSets := map[*stack.Location]uint64{}, map[labelSet]uint64{}
	var key []byte
	var shared []*stack.Location
	zeros := make([]int64, len(m.merged.Types))
	for _, sample := range p.Samples {
		labels := remember(labelSets, identify(sample.Labels), func() uint64 { return m.labelsID(sample.Labels) })
		key = appendVarints(key[:0], labels, m.texts.of(sample.Process), uint64(sample.PID), m.texts.of(sample.Thread), uint64(sample.TID))
		shared = shared[:0]
		for _, location := range sample.Stack {
			id := remember(locations, location, func() uint64 { return m.locationID(location) })
			key, shared = binary.AppendUvarint(key, id), append(shared, m.locations[id])
		}
		index, known := m.sampleIDs[string(key)]
		if !known {
			index = len(m.merged.Samples)
			m.sampleIDs[string(key)] = index
			added := sample
			added.Stack, added.Values = m.stacks.Clone(shared), m.values.Clone(zeros)
			if index == cap(m.merged.Samples) {
				// Append alone grows a long slice by a quarter, and so copies each sample five times.
				m.merged.Samples = slices.Grow(m.merged.Samples, index)
			}
			m.merged.Samples = append(m.merged.Samples, added)
		}
		for i, column := range columns {
			m.merged.Samples[index].Values[column] += sample.Values[i] * scales[i]
		}
	}
}

func remember[K comparable, V any](memory map[K]V, key K, compute func() V) V {
	value, known := memory[key]
	if !known {
		value = compute()
		memory[key] = value
	}
	return value
}

func appendVarints(key []byte, values ...uint64) []byte {
	for _, value := range values {
		key = binary.AppendUvarint(key, value)
	}
	return key
}

func (m *Merger) addSpan(start time.Time, duration time.Duration) {
	p := &m.merged
	switch end := p.Start.Add(p.Duration); {
	case start.IsZero() && p.Start.IsZero():
		p.Duration += duration
	case start.IsZero():
	case p.Start.IsZero():
		p.Start, p.Duration = start, duration
	default:
		if start.Before(p.Start) {
			p.Start = start
		}
		p.Duration = max(end.Sub(p.Start), start.Add(duration).Sub(p.Start))
	}
}

func (m *Merger) addNote(note string) {
	if len(m.merged.Notes) < maxNotes && !slices.Contains(m.merged.Notes, note) {
		m.merged.Notes = append(m.merged.Notes, note)
	}
}

// addTypes returns the column that each type is added to, and the factor that brings it to that column's unit.
func (m *Merger) addTypes(types []stack.SampleType) (columns []int, scales []int64) {
	p := &m.merged
	for _, t := range types {
		column := stacktable.Find(p.Types, t)
		if column < 0 || slices.Contains(columns, column) {
			column, p.Types = len(p.Types), append(p.Types, t)
			for i := range p.Samples {
				p.Samples[i].Values = append(p.Samples[i].Values, 0)
			}
		}
		scale, ours, theirs := int64(1), stacktable.Nanoseconds(p.Types[column]), stacktable.Nanoseconds(t)
		if ours > 0 && theirs > 0 && ours != theirs {
			scale, p.Types[column].Unit = theirs, "nanoseconds"
			scaleColumn(p.Samples, column, ours)
			m.addNote(fmt.Sprintf("%s was sampled at different rates, so it is given as time.", t.Event))
		}
		columns, scales = append(columns, column), append(scales, scale)
	}
	return columns, scales
}

func scaleColumn(samples []stack.Sample, column int, factor int64) {
	for i := range samples {
		samples[i].Values[column] *= factor
	}
}

func (m *Merger) labelsID(labels map[string]string) uint64 {
	m.scratch = m.scratch[:0]
	for _, key := range sortedKeys(labels) {
		m.scratch = appendVarints(m.scratch, m.texts.of(key), m.texts.of(labels[key]))
	}
	return m.labelSets.of(string(m.scratch))
}

func (m *Merger) locationID(l *stack.Location) uint64 {
	var object, approximate uint64
	if l.Object != nil {
		object = m.objects.of(*l.Object)
	}
	if l.Approximate {
		approximate = 1
	}
	m.scratch = appendVarints(m.scratch[:0], uint64(l.Kind), object, l.Address, l.FunctionStart, approximate)
	for _, line := range l.Lines {
		m.scratch = appendVarints(m.scratch, m.texts.of(line.Function), m.texts.of(line.File), uint64(line.Line), uint64(line.Column))
	}
	id, known := m.locationIDs[string(m.scratch)]
	if !known {
		id = uint64(len(m.locations))
		m.locationIDs[string(m.scratch)], m.locations = id, append(m.locations, l)
	}
	return id
}
