package source

import (
	"cmp"
	"slices"
	"sort"
	"sync"
)

// largestReused bounds the bytes of a store that is used again.
const largestReused = 256 << 10

// Copies is parts of a process's memory. The zero value is ready to use.
type Copies struct {
	// Bytes is their size in all.
	Bytes int
	store *store
}

type store struct {
	data []byte
	// parts are in order of address once sorted is set.
	parts  []part
	sorted bool
}

var stores = sync.Pool{New: func() any { return new(store) }}

// part lies in its store's data.
type part struct {
	address      uint64
	offset, size uint32
}

func (p part) end() uint64 { return p.address + uint64(p.size) }

// Add copies data.
func (c *Copies) Add(address uint64, data []byte) {
	if c.store == nil {
		c.store = stores.Get().(*store)
	}
	s := c.store
	if len(s.data)+len(data) > cap(s.data) {
		s.data = slices.Grow(s.data, max(len(data), len(s.data)))
	}
	s.parts = append(s.parts, part{address, uint32(len(s.data)), uint32(len(data))})
	s.data, s.sorted, c.Bytes = append(s.data, data...), false, c.Bytes+len(data)
}

// Free empties the copies, and leaves their memory to the next.
func (c *Copies) Free() {
	if s := c.store; s != nil && cap(s.data) <= largestReused {
		s.data, s.parts = s.data[:0], s.parts[:0]
		stores.Put(s)
	}
	*c = Copies{}
}

// sort also drops the parts that lie within another, so that both ends of the rest are in order.
func (s *store) sort() {
	slices.SortFunc(s.parts, func(a, b part) int { return cmp.Compare(a.address, b.address) })
	kept := s.parts[:0]
	for _, p := range s.parts {
		if len(kept) == 0 || p.end() > kept[len(kept)-1].end() {
			kept = append(kept, p)
		}
	}
	s.parts, s.sorted = kept, true
}

// Read fills into, and reports whether all of it was there.
func (c *Copies) Read(address uint64, into []byte) bool {
	s := c.store
	if s == nil {
		return len(into) == 0
	}
	if !s.sorted {
		s.sort()
	}
	for len(into) > 0 {
		i := sort.Search(len(s.parts), func(i int) bool { return s.parts[i].address > address }) - 1
		if i < 0 || address-s.parts[i].address >= uint64(s.parts[i].size) {
			return false
		}
		p := s.parts[i]
		n := copy(into, s.data[p.offset:][address-p.address:p.size])
		address, into = address+uint64(n), into[n:]
	}
	return true
}
