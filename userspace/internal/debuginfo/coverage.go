package debuginfo

// coverage tells which unit describes an address. It starts from .debug_aranges, and reads the units' own ranges
// only when that fails: clang writes none, so a binary may have them for all of its units, some or none.
type coverage struct {
	listed, scanned     spans
	hasListed, complete bool
	// mentioned holds the units that .debug_aranges speaks for.
	mentioned map[uint64]bool
}

// unitOffset returns the offset of the unit that describes an address.
func (r *Reader) unitOffset(address uint64) (uint64, bool) {
	c := &r.coverage
	if !c.hasListed {
		c.hasListed, c.mentioned = true, map[uint64]bool{}
		c.listed = newSpans(r.listedSpans())
	}
	if found, ok := c.listed.at(address); ok {
		return found.owner, true
	}
	if !c.complete {
		c.scanned = newSpans(r.scannedSpans())
		c.complete, c.mentioned = true, nil
	}
	found, ok := c.scanned.at(address)
	return found.owner, ok
}

func (r *Reader) listedSpans() (list []span) {
	all := cursor{data: r.main.read("aranges", 0, r.main.section("aranges").Size())}
	for all.more() && len(r.coverage.mentioned) < maxUnits {
		start := all.at
		length, offsetSize := all.length()
		lengthSize := all.at - start
		c := cursor{data: all.bytes(length)}
		version, owner, pointerSize, segmentSize := c.fixed(2), c.fixed(offsetSize), c.byte(), c.byte()
		if version != 2 || pointerSize != addressSize || segmentSize != 0 {
			continue
		}
		r.coverage.mentioned[owner] = true
		c.skip(uint64(-(lengthSize + c.at) & (2*addressSize - 1)))
		for c.more() && len(list) < maxRanges {
			start, size := c.fixed(addressSize), c.fixed(addressSize)
			if code := (Range{start, start + size}); !r.discarded(code) {
				list = append(list, span{code, owner})
			}
		}
	}
	return list
}

func (r *Reader) scannedSpans() (list []span) {
	var ranges []Range
	for i := 0; len(list) < maxRanges; i++ {
		// One unit at a time, so that a compressed section is read in one pass.
		if i == len(r.main.starts) {
			if r.main.scanTo(r.main.scanned); i == len(r.main.starts) {
				break
			}
		}
		offset := r.main.starts[i]
		if r.coverage.mentioned[offset] {
			continue
		}
		if u := r.main.readUnit(offset, 0); u != nil {
			ranges = u.root.AppendRanges(ranges[:0])
			for _, code := range ranges {
				list = append(list, span{code, offset})
			}
		}
		if r.main.held > keptBytes {
			r.main.forgetUnits()
		}
	}
	return list
}

func (c *coverage) memory() int { return c.listed.memory() + c.scanned.memory() + 20*len(c.mentioned) }
