package tally

import (
	"iter"
	"math/bits"
)

// top is the node above the roots. As nobody's child, it also stands for "none".
const top = 0

type node struct {
	parent uint32
	// place indexes the owners in a root, and the places in any other node.
	place uint32
	self  int64
}

// tree holds no pointers, so the garbage collector never scans it. A parent comes before its children.
type tree struct {
	nodes []node
	// slots is an open-addressed index of nodes by parent and place. Its length is a power of two.
	slots []uint32
}

func newTree(capacity int) tree {
	return tree{nodes: make([]node, 1, capacity+1), slots: make([]uint32, 1<<bits.Len(uint(2*capacity+64)))}
}

// child returns the node for a place under a parent, adding it if need be.
func (t *tree) child(parent, place uint32) uint32 {
	slot := t.slot(parent, place)
	if *slot != top {
		return *slot
	}
	id := uint32(len(t.nodes))
	*slot, t.nodes = id, append(t.nodes, node{parent: parent, place: place})
	if 2*len(t.nodes) > len(t.slots) {
		t.slots = make([]uint32, 2*len(t.slots))
		for i, n := range t.nodes[1:] {
			*t.slot(n.parent, n.place) = uint32(i + 1)
		}
	}
	return id
}

func (t *tree) slot(parent, place uint32) *uint32 {
	const golden = 0x9e3779b97f4a7c15
	for i := (uint64(parent)<<32 | uint64(place)) * golden >> 40; ; i++ {
		slot := &t.slots[i&uint64(len(t.slots)-1)]
		if n := &t.nodes[*slot]; *slot == top || n.parent == parent && n.place == place {
			return slot
		}
	}
}

// depthFirst yields each node below top with its depth, which is zero for a root.
func (t *tree) depthFirst() iter.Seq2[uint32, int] {
	return func(yield func(uint32, int) bool) {
		firstChild, sibling := make([]uint32, len(t.nodes)), make([]uint32, len(t.nodes))
		for id := uint32(len(t.nodes) - 1); id > top; id-- {
			parent := t.nodes[id].parent
			sibling[id], firstChild[parent] = firstChild[parent], id
		}
		for id, depth := firstChild[top], 0; id != top && yield(id, depth); {
			if firstChild[id] != top {
				id, depth = firstChild[id], depth+1
				continue
			}
			for id != top && sibling[id] == top {
				id, depth = t.nodes[id].parent, depth-1
			}
			id = sibling[id]
		}
	}
}
