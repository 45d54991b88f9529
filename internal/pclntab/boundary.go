package pclntab

import "sort"

// NextBoundary returns the first address after the given one at which a function starts or the Go code ends.
// Beyond the Go code it returns the highest address.
func (t *Table) NextBoundary(address uint64) uint64 {
	if address < t.text {
		return t.text
	}
	if address >= t.textEnd {
		return ^uint64(0)
	}
	t.lock()
	defer t.mutex.Unlock()
	if next := sort.Search(t.count, func(i int) bool { return t.entry(i) > address }); next < t.count {
		return min(t.entry(next), t.textEnd)
	}
	return t.textEnd
}
