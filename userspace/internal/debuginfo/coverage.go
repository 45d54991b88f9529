package debuginfo

import (
	"math"

	"github.com/stackweave/stackweave/internal/cursor"
)

// coverage tells which unit describes an address. It starts from .debug_aranges, and reads the units' own ranges
// only when that fails: clang writes none, so a binary may have them for all of its units, some or none.
type coverage struct {
	listed, scanned     spans
	hasListed, complete bool
	// mentioned holds the units that .debug_aranges speaks for.
	mentioned map[uint64]bool
	// Until the scan is complete, found holds the ranges of the first units, and visited says of how many.
	found   []span
	visited int
}

// listedUnit returns the offset of the unit that .debug_aranges gives an address to.
func (r *Reader) listedUnit(address uint64) (uint64, bool) {
	c := &r.coverage
	if !c.hasListed {
		c.hasListed, c.mentioned = true, map[uint64]bool{}
		c.listed = newSpans(r.listedSpans())
	}
	found, ok := c.listed.at(address)
	return found.owner, ok
}

// scannedUnit is for the addresses that listedUnit has failed on.
func (r *Reader) scannedUnit(address uint64) (uint64, bool) {
	c := &r.coverage
	if !c.complete {
		r.scanBefore(math.MaxUint64)
		c.scanned, c.complete, c.mentioned, c.found = newSpans(c.found), true, nil, nil
	}
	found, ok := c.scanned.at(address)
	return found.owner, ok
}

func (r *Reader) listedSpans() (list []span) {
	all := cursor.Cursor{Data: r.main.read("aranges", 0, r.main.section("aranges").Size())}
	for all.More() && len(r.coverage.mentioned) < maxUnits {
		start := all.Position
		length, offsetSize := readLength(&all)
		lengthSize := all.Position - start
		c := cursor.Cursor{Data: all.Bytes(length)}
		version, owner, pointerSize, segmentSize := c.Unsigned(2), c.Unsigned(offsetSize), c.Byte(), c.Byte()
		if version != 2 || pointerSize != addressSize || segmentSize != 0 {
			continue
		}
		r.coverage.mentioned[owner] = true
		c.Skip(uint64(-(lengthSize + c.Position) & (2*addressSize - 1)))
		for c.More() && len(list) < maxRanges {
			start, size := c.Unsigned(addressSize), c.Unsigned(addressSize)
			if code := (Range{start, start + size}); !r.discarded(code) {
				list = append(list, span{code, owner})
			}
		}
	}
	return list
}

// scanBefore reads the ranges of the units that start up to an offset.
func (r *Reader) scanBefore(limit uint64) {
	c := &r.coverage
	var ranges []Range
	for ; !c.complete && len(c.found) < maxRanges; c.visited++ {
		// One unit at a time, so that a compressed section is read in one pass.
		if c.visited == len(r.main.starts) {
			if r.main.scanTo(min(r.main.scanned, limit)); c.visited == len(r.main.starts) {
				return
			}
		}
		offset := r.main.starts[c.visited]
		if c.mentioned[offset] {
			continue
		}
		if u := r.main.readUnit(offset, 0); u != nil {
			ranges = u.root.AppendRanges(ranges[:0])
			for _, code := range ranges {
				c.found = append(c.found, span{code, offset})
			}
		}
		if r.main.held > maxRecentBytes {
			r.main.forgetUnits()
		}
	}
}

func (c *coverage) memory() int { return c.listed.memory() + c.scanned.memory() + 20*len(c.mentioned) }
