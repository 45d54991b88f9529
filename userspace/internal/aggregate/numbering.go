package aggregate

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// numbering gives each distinct key a number, from 0 in the order of first use. The zero value is ready to use.
//
// Its index holds no keys and no pointers. So it takes a third of a map's memory, grows without hashing again, and
// gives the collector of garbage nothing to do.
type numbering[K comparable] struct {
	keys []K
	// The length of index is a power of two, and a quarter of it at least is free.
	index []indexSlot
}

// indexSlot is free if end is zero, and else stands for the key before keys[end].
type indexSlot struct{ hash, end uint32 }

// search returns a key's slot, or the free one in which it belongs.
func (n *numbering[K]) search(key K) (slot *indexSlot, hash uint32) {
	if 4*len(n.keys) >= 3*len(n.index) {
		n.growIndex(len(n.keys))
	}
	hash = uint32(maphash.Comparable(seeds[0], key))
	for i := hash; ; i++ {
		if slot := &n.index[i&uint32(len(n.index)-1)]; slot.end == 0 || slot.hash == hash && n.keys[slot.end-1] == key {
			return slot, hash
		}
	}
}

func (n *numbering[K]) growIndex(keys int) {
	old := n.index
	n.index = make([]indexSlot, 1<<bits.Len(uint(keys*4/3+8)))
	mask := uint32(len(n.index) - 1)
	for _, slot := range old {
		for i := slot.hash; slot.end != 0; i++ {
			if n.index[i&mask].end == 0 {
				n.index[i&mask] = slot
				break
			}
		}
	}
}

func (n *numbering[K]) find(key K) (number uint32, known bool) {
	slot, _ := n.search(key)
	return slot.end - 1, slot.end != 0
}

func (n *numbering[K]) number(key K) (number uint32, added bool) {
	slot, hash := n.search(key)
	if added = slot.end == 0; added {
		n.keys = append(n.keys, key)
		*slot = indexSlot{hash, uint32(len(n.keys))}
	}
	return slot.end - 1, added
}

// reserve makes room in an empty numbering.
func (n *numbering[K]) reserve(count int) {
	n.keys = slices.Grow(n.keys, count)
	n.growIndex(count)
}

// all returns every number.
func (n *numbering[K]) all() []uint32 {
	numbers := make([]uint32, len(n.keys))
	for i := range numbers {
		numbers[i] = uint32(i)
	}
	return numbers
}
