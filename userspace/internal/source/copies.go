package source

import "slices"

// Copies is parts of a process's memory.
type Copies struct {
	// Bytes is their size in all.
	Bytes int
	parts []part
	// recent is the part that was read last. The next read is likely to be in it, or in the one after.
	recent int
}

type part struct {
	address uint64
	data    []byte
}

// Add takes over data.
func (c *Copies) Add(address uint64, data []byte) {
	c.parts, c.Bytes = append(c.parts, part{address, data}), c.Bytes+len(data)
}

// Read fills into, and reports whether all of it was there.
func (c *Copies) Read(address uint64, into []byte) bool {
	for len(into) > 0 {
		holds := func(p part) bool { return address-p.address < uint64(len(p.data)) }
		if i := slices.IndexFunc(c.parts[c.recent:], holds); i >= 0 {
			c.recent += i
		} else if i = slices.IndexFunc(c.parts[:c.recent], holds); i >= 0 {
			c.recent = i
		} else {
			return false
		}
		p := &c.parts[c.recent]
		n := copy(into, p.data[address-p.address:])
		address, into = address+uint64(n), into[n:]
	}
	return true
}
