package stacktable

import (
	"math/bits"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Memo is a map by the identity of a location, for work that is done once for each. It is asked for every frame of every
// stack, and misses the cache once where Go's own map does so thrice. The zero value is ready to use.
type Memo[V any] struct {
	// The length of slots is a power of two, and at most half are used.
	slots []memoSlot[V]
	used  int
}

type memoSlot[V any] struct {
	location *stack.Location
	value    V
}

// At returns the place of a location's value, which is valid until the next call. A new one holds the zero value.
func (m *Memo[V]) At(location *stack.Location) (value *V, isNew bool) {
	if 2*m.used >= len(m.slots) {
		old := m.slots
		m.slots = make([]memoSlot[V], max(2*len(old), 256))
		for _, slot := range old {
			if slot.location != nil {
				*m.find(slot.location) = slot
			}
		}
	}
	slot := m.find(location)
	if isNew = slot.location == nil; isNew {
		slot.location, m.used = location, m.used+1
	}
	return &slot.value, isNew
}

func (m *Memo[V]) find(location *stack.Location) *memoSlot[V] {
	const golden = 0x9e3779b97f4a7c15
	mask := uint64(len(m.slots) - 1)
	for i := uint64(uintptr(unsafe.Pointer(location))) * golden >> bits.LeadingZeros64(mask); ; i = (i + 1) & mask {
		if slot := &m.slots[i]; slot.location == location || slot.location == nil {
			return slot
		}
	}
}
