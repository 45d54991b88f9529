package export

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// table is a profile as its readers see it: inlined calls unfolded, and stacks that read alike added up.
// Its rows are sorted, so neighbours share their first frames and a call tree needs no hashing.
type table struct {
	types  []stack.SampleType
	frames []frame
	rows   []row
}

// frame is one name in a stack. Its text is printable.
type frame struct {
	name string
	kind stack.Kind
	// The rest is set only in a table with lines.
	object, pkg, file string
	line              int
}

// processKind marks the first frame of every row.
const processKind = stack.Marker + 1

type row struct {
	// frames holds the process first and the leaf last.
	frames []int32
	// values has one entry for each of the table's types, and then the base's, if there is one.
	values []int64
}

// layout says what goes into a table.
type layout struct {
	// columns lists the profile's types to keep.
	columns []int
	base    *stack.Profile
	// lines keeps the places within a function apart.
	lines bool
	// spell, if set, rewrites each name.
	spell func(string) string
}

func allColumns(p *stack.Profile) []int {
	columns := make([]int, len(p.Types))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

type tableBuilder struct {
	layout
	table
	frameIDs  map[frame]int32
	locations map[*stack.Location][]int32
	ids       arena[int32]
	values    arena[int64]
}

func newTable(p *stack.Profile, l layout) (*table, error) {
	b := tableBuilder{layout: l, frameIDs: map[frame]int32{}, locations: map[*stack.Location][]int32{}}
	b.rows = make([]row, 0, len(p.Samples))
	sources := make([]source, len(l.columns))
	for i, column := range l.columns {
		b.types, sources[i] = append(b.types, p.Types[column]), source{column, 1}
	}
	b.add(p, sources, 0)
	if l.base != nil {
		sources, err := baseSources(b.types, l.base)
		if err != nil {
			return nil, err
		}
		b.add(l.base, sources, len(sources))
	}
	b.sort()
	return &b.table, nil
}

func (b *tableBuilder) add(p *stack.Profile, sources []source, first int) {
	width := len(sources)
	if b.base != nil {
		width *= 2
	}
	var ids []int32
	values := make([]int64, width)
	for i := range p.Samples {
		sample, counts := &p.Samples[i], false
		for j, source := range sources {
			values[first+j] = source.value(sample)
			counts = counts || values[first+j] != 0
		}
		if !counts {
			continue
		}
		ids = append(ids[:0], b.frameID(frame{name: printable.String(rootName(sample)), kind: processKind}))
		for _, location := range slices.Backward(sample.Stack) {
			ids = append(ids, b.unfold(location)...)
		}
		b.rows = append(b.rows, row{b.ids.clone(ids), b.values.clone(values)})
	}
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
func (b *tableBuilder) unfold(location *stack.Location) []int32 {
	ids, known := b.locations[location]
	if known {
		return ids
	}
	for i := location.Depth() - 1; i >= 0; i-- {
		f := frame{name: printable.String(location.Name(i)), kind: location.Kind}
		if b.lines && location.Object != nil {
			f.object = printable.String(location.Object.Path)
		}
		if b.lines && i < len(location.Lines) {
			line := location.Lines[i]
			f.pkg, f.file, f.line = printable.String(line.Package), printable.String(line.File), line.Line
		}
		ids = append(ids, b.frameID(f))
	}
	b.locations[location] = ids
	return ids
}

func (b *tableBuilder) frameID(f frame) int32 {
	if b.spell != nil {
		f.name = b.spell(f.name)
	}
	key := f
	if !b.lines && f.kind != processKind {
		key.kind = stack.Native // a folded file does not tell Go from C, and must still match a pprof file
	}
	id, known := b.frameIDs[key]
	if !known {
		id = int32(len(b.frames))
		b.frameIDs[key], b.frames = id, append(b.frames, f)
	}
	return id
}

// sort numbers the frames in the order of their names, sorts the rows, and adds up those that are equal.
func (t *table) sort() {
	order := make([]int32, len(t.frames))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(t.frames[a].name, t.frames[b].name), int(a-b)) })
	ranks, frames := make([]int32, len(order)), make([]frame, len(order))
	for rank, id := range order {
		ranks[id], frames[rank] = int32(rank), t.frames[id]
	}
	t.frames = frames
	for _, row := range t.rows {
		for i, id := range row.frames {
			row.frames[i] = ranks[id]
		}
	}
	slices.SortFunc(t.rows, func(a, b row) int { return slices.Compare(a.frames, b.frames) })
	kept := t.rows[:0]
	for _, row := range t.rows {
		if last := len(kept) - 1; last >= 0 && slices.Equal(kept[last].frames, row.frames) {
			for i, value := range row.values {
				kept[last].values[i] += value
			}
		} else {
			kept = append(kept, row)
		}
	}
	t.rows = kept
}

// arena hands out small slices from large allocations.
type arena[T any] struct {
	free []T
	size int
}

func (a *arena[T]) clone(values []T) []T {
	const largest = 1 << 16
	n := len(values)
	if n > len(a.free) {
		a.size = min(2*a.size+n, largest)
		a.free = make([]T, max(n, a.size))
	}
	result := a.free[:n:n]
	a.free = a.free[n:]
	copy(result, values)
	return result
}
