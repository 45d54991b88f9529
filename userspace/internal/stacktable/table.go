// Package stacktable arranges a profile as its readers see it: inlined calls unfolded, and stacks that read alike added
// up. The rows are sorted, so neighbours share their first frames and a call tree needs no hashing.
package stacktable

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Table is the distinct stacks of a profile, and of its base if it is a difference.
type Table struct {
	Types      []stack.SampleType
	Difference bool
	// Frames is sorted by name.
	Frames []Frame
	Rows   []Row
	// RowOf has the row of each sample, and then of each of the base's, if Options.Locate is set. One with no values has -1.
	RowOf []int32
}

// Frame is one name in a stack. Its text is printable.
type Frame struct {
	Name                  string
	Kind                  stack.Kind
	Object, Package, File string
	// Line is where the function starts, unless the table is split by line.
	Line int
}

// Process is the kind of a row's first frame, unless its profiler knew no processes.
const Process = stack.Script + 1

// Row is one stack.
type Row struct {
	// Frames holds the root first and the leaf last.
	Frames []int32
	// Values has one entry for each type. In a difference, the base's entries follow.
	Values []int64
}

// Options says what goes into a table.
type Options struct {
	// Event is the one event to keep. If it is empty, all are kept.
	Event string
	Base  *stack.Profile
	// ByLine keeps the lines of a function apart. Otherwise frames are one if their names are.
	ByLine bool
	// Spell, if set, rewrites each name.
	Spell func(string) string
	// Locate asks for Table.RowOf.
	Locate bool
}

type builder struct {
	Options
	Table
	frameIDs map[Frame]int32
	// locations has where each location's frames lie in unfolded.
	locations Memo[[2]int32]
	unfolded  []int32
	ids       Arena[int32]
	values    Arena[int64]
	// located has each sample's row as it was added. Its frames are renumbered in place.
	located []Row
}

// New builds a table. It fails if the base has none of the events.
func New(p *stack.Profile, options Options) (*Table, error) {
	b := builder{Options: options, frameIDs: map[Frame]int32{}}
	b.Types, b.Difference, b.Rows = p.Types, options.Base != nil, make([]Row, 0, len(p.Samples))
	first := 0
	if options.Event != "" {
		first = Column(p, options.Event)
		b.Types = p.Types[first : first+1]
	}
	b.add(p, first, 0)
	if b.Difference {
		base, err := Restate(options.Base, b.Types)
		if err != nil {
			return nil, err
		}
		b.add(base, 0, len(b.Types))
	}
	b.sortFrames()
	b.sortRows()
	for _, row := range b.located {
		index := -1
		if row.Values != nil {
			index, _ = slices.BinarySearchFunc(b.Rows, row, compareRows)
		}
		b.RowOf = append(b.RowOf, int32(index))
	}
	table := b.Table
	return &table, nil
}

func (b *builder) add(p *stack.Profile, from, to int) {
	values := make([]int64, len(b.Types))
	if b.Difference {
		values = append(values, values...)
	}
	var ids []int32
	for i := range p.Samples {
		sample := &p.Samples[i]
		copy(values[to:to+len(b.Types)], sample.Values[from:])
		if b.Locate {
			b.located = append(b.located, Row{})
		}
		if !slices.ContainsFunc(values, func(value int64) bool { return value != 0 }) {
			continue
		}
		if ids = ids[:0]; hasProcess(sample) {
			ids = append(ids, b.frameID(Frame{Name: printable.String(rootName(sample)), Kind: Process}))
		}
		for _, location := range slices.Backward(sample.Stack) {
			ids = append(ids, b.unfold(location)...)
		}
		b.Rows = append(b.Rows, Row{b.ids.Clone(ids), b.values.Clone(values)})
		if b.Locate {
			b.located[len(b.located)-1] = b.Rows[len(b.Rows)-1]
		}
	}
}

// hasProcess is false for a stack of bare names that belongs to nothing, as a folded line does whose root is a function.
func hasProcess(s *stack.Sample) bool {
	if s.Process != "" || s.PID != 0 || s.Thread != "" || s.TID != 0 || len(s.Stack) == 0 {
		return true
	}
	root := s.Stack[len(s.Stack)-1]
	return root.Object != nil || root.Address != 0
}

// rootName names a sample's process, and its thread in a profile that is split by thread.
func rootName(sample *stack.Sample) string {
	name := cmp.Or(sample.Process, "[unknown]")
	if sample.Thread != "" {
		name += "/" + sample.Thread
	}
	if sample.TID != 0 {
		name += fmt.Sprintf("-%d", sample.TID)
	}
	return name
}

// unfold returns a location's frames, outermost first.
func (b *builder) unfold(location *stack.Location) []int32 {
	span, isNew := b.locations.At(location)
	if !isNew {
		return b.unfolded[span[0]:span[1]]
	}
	span[0] = int32(len(b.unfolded))
	for i := location.Depth() - 1; i >= 0; i-- {
		f := Frame{Name: printable.String(location.Name(i)), Kind: location.Kind}
		if location.Object != nil {
			f.Object = printable.String(location.Object.Path)
		}
		if i < len(location.Lines) {
			line := location.Lines[i]
			f.Package, f.File, f.Line = printable.String(line.Package), printable.String(line.File), line.StartLine
			if b.ByLine {
				f.Line = line.Line
			}
		}
		b.unfolded = append(b.unfolded, b.frameID(f))
	}
	span[1] = int32(len(b.unfolded))
	return b.unfolded[span[0]:]
}

func (b *builder) frameID(f Frame) int32 {
	if b.Spell != nil {
		f.Name = b.Spell(f.Name)
	}
	key := f
	if !b.ByLine && f.Kind != Process {
		key = Frame{Name: f.Name}
	}
	id, known := b.frameIDs[key]
	if !known {
		id = int32(len(b.Frames))
		b.frameIDs[key], b.Frames = id, append(b.Frames, f)
	}
	return id
}

func (t *Table) sortFrames() {
	order := make([]int32, len(t.Frames))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(t.Frames[a].Name, t.Frames[b].Name), int(a-b)) })
	ranks, frames := make([]int32, len(order)), make([]Frame, len(order))
	for rank, id := range order {
		ranks[id], frames[rank] = int32(rank), t.Frames[id]
	}
	t.Frames = frames
	for _, row := range t.Rows {
		for i, id := range row.Frames {
			row.Frames[i] = ranks[id]
		}
	}
}

// sortRows also adds up the rows that are equal.
func (t *Table) sortRows() {
	sortFrom(t.Rows, 0)
	kept := t.Rows[:0]
	for _, row := range t.Rows {
		if last := len(kept) - 1; last >= 0 && slices.Equal(kept[last].Frames, row.Frames) {
			for i, value := range row.Values {
				kept[last].Values[i] += value
			}
		} else {
			kept = append(kept, row)
		}
	}
	t.Rows = kept
}
