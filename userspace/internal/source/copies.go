package source

import (
	"cmp"
	"slices"
	"sort"
)

// Small parts share blocks, which double in size up to this.
const largestBlock = 16 << 10

// Copies is parts of a process's memory.
type Copies struct {
	// Bytes is their size in all.
	Bytes int
	// parts are in order of address once sorted is set.
	parts  []part
	sorted bool
	// block is what is left of the memory in which Copy puts small parts.
	block []byte
}

type part struct {
	address uint64
	data    []byte
}

func (p *part) end() uint64 { return p.address + uint64(len(p.data)) }

// Add takes over data.
func (c *Copies) Add(address uint64, data []byte) {
	c.parts, c.Bytes, c.sorted = append(c.parts, part{address, data}), c.Bytes+len(data), false
}

// Copy is Add for data that is only lent.
func (c *Copies) Copy(address uint64, data []byte) {
	if len(data) > len(c.block) {
		if size := min(c.Bytes, largestBlock); len(data) < size/4 {
			c.block = make([]byte, size)
		} else {
			c.Add(address, slices.Clone(data))
			return
		}
	}
	size := copy(c.block, data)
	c.Add(address, c.block[:size])
	c.block = c.block[size:]
}

// sort also drops the parts that lie within another, so that both ends of the rest are in order.
func (c *Copies) sort() {
	slices.SortFunc(c.parts, func(a, b part) int { return cmp.Compare(a.address, b.address) })
	kept := c.parts[:0]
	for _, p := range c.parts {
		if len(kept) == 0 || p.end() > kept[len(kept)-1].end() {
			kept = append(kept, p)
		}
	}
	c.parts, c.sorted = kept, true
}

// Read fills into, and reports whether all of it was there.
func (c *Copies) Read(address uint64, into []byte) bool {
	if !c.sorted {
		c.sort()
	}
	for len(into) > 0 {
		i := sort.Search(len(c.parts), func(i int) bool { return c.parts[i].address > address }) - 1
		if i < 0 || address-c.parts[i].address >= uint64(len(c.parts[i].data)) {
			return false
		}
		n := copy(into, c.parts[i].data[address-c.parts[i].address:])
		address, into = address+uint64(n), into[n:]
	}
	return true
}
