package tally

import (
	"math"
	"math/rand/v2"
	"sort"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// Estimates of the memory that one of each takes, with its share of the indexes.
	nodeBytes  = 28
	placeBytes = 320
	// ownerBytes is what thinning cannot take from an owner: its root, a marker and their [rare] frames.
	ownerBytes = 4 * nodeBytes

	// The shares that are tried run from 2^-finestOctave to where every group is [rare].
	finestOctave   = 36
	octaves        = 64
	stepsPerOctave = 8
	// A group that is this many times lighter than one run may keep no stack.
	rareFactor = 16
)

type size struct{ bytes, frames int }

func bytesOf(nodes, places int) int { return nodes*nodeBytes + places*placeBytes }

// group is the stacks of one owner that are complete, or incomplete for one reason. Thinning keeps its total.
type group struct {
	// head is the owner's root or the reason's marker, and leaves holds the nodes with weight, depth first.
	head   uint32
	leaves []uint32
	total  int64
	frames int
	// scale is the geometric mean of the group's total and its event's, times the mean depth of its stacks. So a quiet
	// process keeps its stacks beside a busy one, whatever the units, and deep stacks give way before shallow ones.
	scale float64
}

// thinning is one way to make the tree smaller: the weights of its nodes, and the groups that keep no stack.
type thinning struct {
	weights []int64
	rare    []*group
}

// thin samples the light stacks down until the tree fits.
func (t *Tally) thin(fits func(size) bool) {
	depths := make([]uint32, len(t.tree.nodes))
	result := thinning{weights: make([]int64, len(t.tree.nodes))}
	for id, n := range t.tree.nodes {
		if result.weights[id] = n.self; n.parent != top {
			depths[id] = depths[n.parent] + 1
		}
	}
	if fits(t.measure(&result, depths)) {
		return
	}
	groups := t.groups()
	try := func(step int) bool {
		t.draw(&result, groups, math.Exp2(float64(step)/stepsPerOctave-finestOctave))
		return fits(t.measure(&result, depths))
	}
	try(sort.Search(octaves*stepsPerOctave, try))
	t.keep(&result)
	t.thinned = true
}

func (t *Tally) groups() (groups []*group) {
	var complete, current *group
	events := make([]float64, len(t.types))
	var event int
	var eventOf []int
	begin := func(head uint32) *group {
		groups, eventOf = append(groups, &group{head: head}), append(eventOf, event)
		return groups[len(groups)-1]
	}
	for id, depth := range t.tree.depthFirst() {
		n := t.tree.nodes[id]
		switch {
		case depth == 0:
			event = t.owners.list[n.place].event
			complete = begin(id)
			current = complete
		case depth == 1 && n.place != rarePlace && t.places.list[n.place].Kind == stack.Marker:
			current = begin(id)
		case depth == 1:
			current = complete
		}
		if n.self != 0 {
			current.leaves, current.total = append(current.leaves, id), current.total+n.self
			current.frames += max(1, depth)
			events[event] += float64(n.self)
		}
	}
	for i, g := range groups {
		g.scale = math.Sqrt(float64(g.total)*events[eventOf[i]]) * float64(g.frames) / float64(max(1, len(g.leaves)))
	}
	return groups
}

// draw cuts each group's light stacks into runs of a share of its scale. One stack of a run, drawn by weight, takes
// the weight of all. That is unbiased for any question, and nearly exact for a subtree, whose stacks are neighbours.
func (t *Tally) draw(result *thinning, groups []*group, share float64) {
	// The same tree gives the same draws, so that a query can be repeated.
	random := rand.New(rand.NewPCG(uint64(len(t.tree.nodes)), uint64(len(t.places.list))))
	clear(result.weights)
	result.rare = result.rare[:0]
	for _, g := range groups {
		least := share * g.scale
		// By chance, or else groups of equal weight would all go at once.
		if float64(g.total)*rareFactor < least*random.Float64() {
			result.rare = append(result.rare, g)
			continue
		}
		var run int64
		var drawn uint32
		for _, id := range g.leaves {
			weight := t.tree.nodes[id].self
			if float64(weight) >= least {
				result.weights[id] = weight
				continue
			}
			if run += weight; random.Int64N(run) < weight {
				drawn = id
			}
			if float64(run) >= least {
				result.weights[drawn], run = run, 0
			}
		}
		result.weights[drawn] += run
	}
}

// needed reports for each node whether a stack that is kept goes through it.
func (t *Tally) needed(result *thinning) []bool {
	needed := make([]bool, len(t.tree.nodes))
	for _, g := range result.rare {
		needed[g.head] = true
	}
	for id := len(needed) - 1; id > top; id-- {
		if needed[id] || result.weights[id] != 0 {
			needed[id], needed[t.tree.nodes[id].parent] = true, true
		}
	}
	return needed
}

func (t *Tally) measure(result *thinning, depths []uint32) size {
	nodes, places, frames := len(result.rare), 0, 2*len(result.rare)
	used := make([]bool, len(t.places.list))
	for id, needed := range t.needed(result) {
		if !needed {
			continue
		}
		if nodes++; result.weights[id] != 0 {
			frames += int(depths[id])
		}
		if n := t.tree.nodes[id]; n.parent != top && !used[n.place] {
			used[n.place], places = true, places+1
		}
	}
	return size{bytesOf(nodes, places), frames}
}

// keep rebuilds the tree and the places from the stacks that are kept.
func (t *Tally) keep(result *thinning) {
	needed, old, moved := t.needed(result), t.tree, make([]uint32, len(t.tree.nodes))
	t.tree = newTree(len(old.nodes))
	move := t.places.restart()
	for id := top + 1; id < len(old.nodes); id++ {
		switch n := old.nodes[id]; {
		case !needed[id]:
			continue
		case n.parent == top:
			moved[id] = t.tree.child(top, n.place)
		default:
			moved[id] = t.tree.child(moved[n.parent], move(n.place))
		}
		t.tree.nodes[moved[id]].self = result.weights[id]
	}
	for _, g := range result.rare {
		id := t.tree.child(moved[g.head], rarePlace)
		t.tree.nodes[id].self += g.total
	}
}
