package source

import (
	"cmp"
	"slices"
	"sort"
	"sync"
)

// Copies lie in chunks, so that a large one is neither moved as it grows nor left as garbage.
const chunkBytes = 8 << 10

// Copies is parts of a process's memory. The zero value is ready to use.
type Copies struct {
	// Bytes is their size in all.
	Bytes int
	store *store
}

type store struct {
	chunks []*[chunkBytes]byte
	// parts are in order of address once sorted is set.
	parts  []part
	sorted bool
}

var (
	spareStores = sync.Pool{New: func() any { return new(store) }}
	spareChunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}
)

// part lies within one of its store's chunks.
type part struct {
	address      uint64
	offset, size uint32
}

func (p part) end() uint64 { return p.address + uint64(p.size) }

// Add copies data.
func (c *Copies) Add(address uint64, data []byte) {
	if c.store == nil {
		c.store = spareStores.Get().(*store)
	}
	for s := c.store; len(data) > 0; {
		if c.Bytes == len(s.chunks)*chunkBytes {
			s.chunks = append(s.chunks, spareChunks.Get().(*[chunkBytes]byte))
		}
		n := copy(s.chunks[len(s.chunks)-1][c.Bytes%chunkBytes:], data)
		s.parts, s.sorted = append(s.parts, part{address, uint32(c.Bytes), uint32(n)}), false
		c.Bytes, address, data = c.Bytes+n, address+uint64(n), data[n:]
	}
}

// Free empties the copies, and leaves their memory to the next.
func (c *Copies) Free() {
	if s := c.store; s != nil {
		for _, chunk := range s.chunks {
			spareChunks.Put(chunk)
		}
		clear(s.chunks)
		s.chunks, s.parts = s.chunks[:0], s.parts[:0]
		spareStores.Put(s)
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
		n := copy(into, s.chunks[p.offset/chunkBytes][p.offset%chunkBytes:][address-p.address:p.size])
		address, into = address+uint64(n), into[n:]
	}
	return true
}
