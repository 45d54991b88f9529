package aggregate

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// Estimates of the memory that one of each takes, with its share of the indexes. Paths and totals come on top.
	rowBytes              = 28
	stackBytes            = 56
	locationBytes         = 130
	deferredBytes         = 50 // in place of locationBytes
	unpackedLocationBytes = 300

	// The shares that are tried run from 2^-finestOctave to where every group is [rare].
	finestOctave   = 36
	octaves        = 64
	stepsPerOctave = 8
	// A group that is this many times lighter than one run may keep no stack.
	rareFactor = 16
)

type size struct{ bytes, frames, locations int }

func (t *Table) bytesOf(rows, stacks, pathBytes, locations int) int {
	return rows*(rowBytes+8*len(t.columns)) + stacks*stackBytes + pathBytes + locations*locationBytes
}

func (t *Table) bytes() int {
	return t.bytesOf(len(t.rows.keys), len(t.stacks.keys), t.stacks.bytes, len(t.locations.keys)-t.locations.deferred) +
		t.locations.deferred*deferredBytes
}

// ownerBytes is an allowance for what coarsening cannot take from an owner: a [rare] row for each of a few groups.
func (t *Table) ownerBytes() int { return t.bytesOf(4, 0, 0, 0) }

// group is the stacks of one owner and event that are complete, or incomplete for one reason. Coarsening keeps its total.
type group struct {
	owner  uint32
	column int
	// marker is the reason's marker, or empty.
	marker path
	// rows holds those that have a total, sorted by path.
	rows   []uint32
	total  int64
	frames int
	// scale is the geometric mean of the group's total and its event's, times the mean depth of its stacks. So a quiet
	// process keeps its stacks beside a busy one, whatever the units, and deep stacks give way before shallow ones.
	scale float64
}

// draft is one way to make the table smaller: new totals by column and row, and the groups that keep no stack.
type draft struct {
	totals [][]int64
	rare   []*group
}

func (d *draft) keeps(row int) bool {
	for _, totals := range d.totals {
		if totals[row] != 0 {
			return true
		}
	}
	return false
}

// asDraft returns the draft that changes nothing.
func (t *Table) asDraft() *draft {
	var d draft
	for _, c := range t.columns {
		d.totals = append(d.totals, c.totals)
	}
	return &d
}

// coarsen samples the light stacks down, as if they had been taken at a lower rate, until the table fits.
func (t *Table) coarsen(fits func(size) bool) {
	d := t.asDraft()
	measured, used := t.measure(d)
	if fits(measured) {
		if measured.bytes < t.bytes()*7/8 { // rows that only a gauge's past states had
			t.rebuild(d, t.locations.keep(used))
		}
		return
	}
	for i := range d.totals {
		d.totals[i] = make([]int64, len(t.rows.keys))
	}
	groups := t.groups()
	try := func(step int) bool {
		t.draw(d, groups, math.Exp2(float64(step)/stepsPerOctave-finestOctave))
		measured, used = t.measure(d)
		return fits(measured)
	}
	try(sort.Search(octaves*stepsPerOctave, try))
	t.rebuild(d, t.locations.keep(used))
	t.coarsened |= CoarseStacks
}

func (t *Table) groups() (groups []*group) {
	order := t.sortedRows()
	for column, c := range t.columns {
		first, eventTotal := len(groups), 0.0
		var owners []*group // of the current owner
		for _, number := range order {
			r, total := t.rows.keys[number], c.totals[number]
			if total == 0 {
				continue
			}
			if len(owners) > 0 && owners[0].owner != r.owner {
				owners = owners[:0]
			}
			p := t.stacks.keys[r.stack]
			marker := t.markerOf(p)
			i := slices.IndexFunc(owners, func(g *group) bool { return g.marker == marker })
			if i < 0 {
				i, owners = len(owners), append(owners, &group{owner: r.owner, column: column, marker: marker})
				groups = append(groups, owners[i])
			}
			g := owners[i]
			g.rows, g.total, g.frames = append(g.rows, number), plus(g.total, total), g.frames+max(1, p.depth())
			eventTotal += float64(total)
		}
		for _, g := range groups[first:] {
			g.scale = math.Sqrt(float64(g.total)*eventTotal) * float64(g.frames) / float64(len(g.rows))
		}
	}
	return groups
}

func (t *Table) markerOf(p path) path {
	if p == "" {
		return ""
	}
	if first, rest := p.cut(); first != rareLocation && t.locations.packed.kinds[first] == stack.Marker {
		return p[:len(p)-len(rest)]
	}
	return ""
}

// draw cuts each group's light stacks into runs of a share of its scale. One stack of a run, drawn by its total, takes
// the totals of all. That is unbiased for any question, and nearly exact for a subtree, whose stacks are neighbours.
func (t *Table) draw(d *draft, groups []*group, share float64) {
	// The same table gives the same draws, so that a query can be repeated.
	random := rand.New(rand.NewPCG(uint64(len(t.rows.keys)), uint64(len(t.locations.keys))))
	for _, totals := range d.totals {
		clear(totals)
	}
	d.rare = d.rare[:0]
	for _, g := range groups {
		least, before, after := share*g.scale, t.columns[g.column].totals, d.totals[g.column]
		// By chance, or else groups with equal totals would all go at once.
		if float64(g.total)*rareFactor < least*random.Float64() {
			d.rare = append(d.rare, g)
			continue
		}
		var run int64
		var drawn uint32
		for _, number := range g.rows {
			total := before[number]
			if float64(total) >= least {
				after[number] = total
				continue
			}
			if run = plus(run, total); random.Int64N(run) < total {
				drawn = number
			}
			if float64(run) >= least {
				after[drawn], run = run, 0
			}
		}
		after[drawn] += run
	}
}

// measure returns the size that a draft would give the table, and which locations it uses.
func (t *Table) measure(d *draft) (s size, used []bool) {
	rows, stacks, pathBytes := len(d.rare), 0, 0
	s.frames, used = 2*len(d.rare), make([]bool, len(t.locations.keys))
	use := func(p path) (depth int32) {
		for number := range p.locations {
			used[number], depth = true, depth+1
		}
		return depth
	}
	for _, g := range d.rare {
		use(g.marker)
	}
	seen, depths := make([]bool, len(t.stacks.keys)), make([]int32, len(t.stacks.keys))
	for number, r := range t.rows.keys {
		if !d.keeps(number) {
			continue
		}
		if p := t.stacks.keys[r.stack]; !seen[r.stack] {
			seen[r.stack], depths[r.stack], stacks, pathBytes = true, use(p), stacks+1, pathBytes+len(p)
		}
		rows, s.frames = rows+1, s.frames+int(depths[r.stack])
	}
	for _, isUsed := range used {
		if isUsed {
			s.locations++
		}
	}
	s.bytes = t.bytesOf(rows, stacks, pathBytes, s.locations)
	return s, used
}

// rebuild makes the rows and stacks anew from what a draft keeps, given the new number of each location. Owners keep
// their numbers, and columns stay.
func (t *Table) rebuild(d *draft, moved []uint32) {
	rows, paths := t.rows.keys, t.stacks.keys
	t.rows, t.stacks = numbering[row]{}, stacks{}
	for _, c := range t.columns {
		c.totals = nil
	}
	var scratch []byte
	renumber := func(p path) []byte {
		scratch = scratch[:0]
		for number := range p.locations {
			scratch = appendLocation(scratch, moved[number])
		}
		return scratch
	}
	for old, r := range rows {
		if d.keeps(old) {
			number := t.rowOf(row{t.stacks.intern(renumber(paths[r.stack])), r.owner})
			for i, c := range t.columns {
				c.totals[number] = plus(c.totals[number], d.totals[i][old])
			}
		}
	}
	for _, g := range d.rare {
		number := t.rowOf(row{t.stacks.intern(appendLocation(renumber(g.marker), rareLocation)), g.owner})
		totals := t.columns[g.column].totals
		totals[number] = plus(totals[number], g.total)
	}
}
