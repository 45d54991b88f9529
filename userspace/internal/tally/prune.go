package tally

import (
	"math"
	"sort"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// Estimates of the memory that one of each takes, with its share of the indexes.
	nodeBytes  = 28
	placeBytes = 320
	// ownerBytes is what pruning cannot take from an owner: its root, a marker and their [rare] frames.
	ownerBytes = 4 * nodeBytes

	// A node of this rank is never pruned.
	topRank = math.MaxUint16
	// ranksPerOctave is how finely weights are told apart.
	ranksPerOctave = 16
)

type size struct{ bytes, frames int }

func bytesOf(nodes, places int) int { return nodes*nodeBytes + places*placeBytes }

// prune replaces as few of the lowest-ranking subtrees by [rare] as it takes for the tree to fit.
func (t *Tally) prune(fits func(size) bool) {
	depths := make([]uint32, len(t.tree.nodes))
	for id, n := range t.tree.nodes {
		if n.parent != top {
			depths[id] = depths[n.parent] + 1
		}
	}
	ranks, lowest, highest := t.rank(depths)
	if fits(t.measure(ranks, depths, 0)) {
		return
	}
	above := sort.Search(highest+1-lowest, func(i int) bool { return fits(t.measure(ranks, depths, uint16(lowest+i))) })
	t.keep(ranks, uint16(lowest+above))
}

// rank gives each node a rank no higher than its parent's. A node ranks by its total, over the geometric mean of its
// process's total and its event's: so a quiet process keeps its stacks beside a busy one, whatever the units.
func (t *Tally) rank(depths []uint32) (ranks []uint16, lowest, highest int) {
	nodes := t.tree.nodes
	totals, events := make([]float32, len(nodes)), make([]float64, len(t.types))
	for id := len(nodes) - 1; id > top; id-- {
		totals[id] += float32(nodes[id].self)
		totals[nodes[id].parent] += totals[id]
		if depths[id] == 0 {
			events[t.owners.list[nodes[id].place].event] += float64(totals[id])
		}
	}
	ranks, lowest = make([]uint16, len(nodes)), topRank/2
	scales := totals // a node's total gives way to its root's scale once the node is ranked
	for id := top + 1; id < len(nodes); id++ {
		n := nodes[id]
		if depths[id] == 0 {
			ranks[id], scales[id] = topRank, float32(math.Sqrt(float64(totals[id])*events[t.owners.list[n.place].event]))
			continue
		}
		share := totals[id] / scales[n.parent]
		scales[id] = scales[n.parent]
		if depths[id] == 1 && t.places.list[n.place].Kind == stack.Marker {
			ranks[id] = topRank // an incomplete stack goes on saying so
			continue
		}
		// A float's leading bits are its logarithm, near enough.
		rank := int(math.Float32bits(share) / (1 << 23 / ranksPerOctave))
		ranks[id], lowest, highest = uint16(rank), min(lowest, rank), max(highest, rank)
	}
	return ranks, min(lowest, highest), highest
}

// measure returns the size that the tree would have without the nodes below a rank.
func (t *Tally) measure(ranks []uint16, depths []uint32, least uint16) size {
	var nodes, places, frames int
	hasRare, used := make([]bool, len(ranks)), make([]bool, len(t.places.list))
	for id := top + 1; id < len(ranks); id++ {
		n := t.tree.nodes[id]
		switch {
		case ranks[id] >= least:
			nodes++
			if n.self != 0 {
				frames += int(depths[id])
			}
			if n.parent != top && !used[n.place] {
				used[n.place], places = true, places+1
			}
		case ranks[n.parent] >= least && !hasRare[n.parent]:
			hasRare[n.parent], nodes, frames = true, nodes+1, frames+int(depths[id])
		}
	}
	return size{bytesOf(nodes, places), frames}
}

// keep rebuilds the tree and the places without the nodes below a rank.
func (t *Tally) keep(ranks []uint16, least uint16) {
	old, moved := t.tree, make([]uint32, len(ranks))
	t.tree = newTree(len(old.nodes))
	move := t.places.restart()
	for id := top + 1; id < len(ranks); id++ {
		n := old.nodes[id]
		switch {
		case n.parent == top:
			moved[id] = t.tree.child(top, n.place)
		case ranks[id] >= least:
			moved[id] = t.tree.child(moved[n.parent], move(n.place))
		case ranks[n.parent] >= least:
			moved[id] = t.tree.child(moved[n.parent], rarePlace)
		default:
			moved[id] = moved[n.parent]
		}
		t.tree.nodes[moved[id]].self += n.self
	}
}
