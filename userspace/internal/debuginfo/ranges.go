package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"iter"
	"slices"
	"sort"

	"github.com/stackweave/stackweave/internal/cursor"
)

// The kinds of entry in a range list of DWARF 5.
const (
	rangeBaseIndex = iota + 1
	rangeIndexIndex
	rangeIndexLength
	rangeOffsets
	rangeBase
	rangeStartEnd
	rangeStartLength
)

// Range is the addresses from Start up to End.
type Range struct{ Start, End uint64 }

// Holds reports whether an address is in the range.
func (r Range) Holds(address uint64) bool { return r.Start <= address && address < r.End }

// AppendRanges appends the ranges of the entry's code, without those that the linker discarded.
func (e Entry) AppendRanges(ranges []Range) []Range {
	if !e.shape.hasCode {
		return ranges
	}
	u, first := e.unit, len(ranges)
	if list := e.Value(dwarf.AttrRanges); list.Present() {
		section, offset, holder := u.rangeList(list)
		holder.parse(section, offset, func(c *cursor.Cursor) {
			if u.version < 5 {
				ranges = u.appendOldRanges(ranges[:first], c)
			} else {
				ranges = u.appendRanges(ranges[:first], c)
			}
		})
	} else if start, ok := e.Value(dwarf.AttrLowpc).Address(); ok {
		high := e.Value(dwarf.AttrHighpc)
		end, absolute := high.Address()
		if !absolute {
			end = start + high.Number
		}
		ranges = append(ranges, Range{start, end})
	}
	return ranges[:first+len(slices.DeleteFunc(ranges[first:], u.file.reader.discarded))]
}

// discarded recognizes what linkers leave for code that they dropped: an address near zero, or near the top.
func (r *Reader) discarded(code Range) bool {
	return code.Start >= code.End || code.Start < r.code.Start || code.Start >= r.code.End
}

func (u *unit) rangeList(list Value) (section string, offset uint64, holder *file) {
	switch {
	case u.version < 5 && u.skeleton != nil:
		return "ranges", u.skeleton.root.Value(attrGNURangesBase).Number + list.Number, u.skeleton.file
	case u.version < 5:
		return "ranges", list.Number, u.file
	case list.Form == formRnglistx:
		offset, ok := u.file.word("rnglists", u.rangeListsBase+list.Number*uint64(u.offsetSize), u.offsetSize)
		if !ok {
			return "", 0, nil
		}
		return "rnglists", u.rangeListsBase + offset, u.file
	case u.skeleton != nil:
		return "rnglists", u.rangeListsBase - u.listsHeaderSize() + list.Number, u.file
	}
	return "rnglists", list.Number, u.file
}

func (u *unit) appendOldRanges(ranges []Range, c *cursor.Cursor) []Range {
	for base := u.base; ; {
		switch start, end := c.Unsigned(addressSize), c.Unsigned(addressSize); {
		case start == 0 && end == 0 || c.Overrun:
			return ranges
		case start == ^uint64(0):
			base = end
		default:
			ranges = appendRelative(ranges, base, start, end)
		}
	}
}

func (u *unit) appendRanges(ranges []Range, c *cursor.Cursor) []Range {
	indexed := func() uint64 {
		address, _ := u.indexedAddress(c.ULEB())
		return address
	}
	for base := u.base; len(ranges) < maxRanges; {
		var start uint64
		switch c.Byte() {
		case rangeBaseIndex:
			base = indexed()
		case rangeBase:
			base = c.Unsigned(addressSize)
		case rangeOffsets:
			ranges = appendRelative(ranges, base, c.ULEB(), c.ULEB())
		case rangeIndexIndex:
			ranges = append(ranges, Range{indexed(), indexed()})
		case rangeStartEnd:
			ranges = append(ranges, Range{c.Unsigned(addressSize), c.Unsigned(addressSize)})
		case rangeIndexLength:
			start = indexed()
			ranges = append(ranges, Range{start, start + c.ULEB()})
		case rangeStartLength:
			start = c.Unsigned(addressSize)
			ranges = append(ranges, Range{start, start + c.ULEB()})
		default:
			return ranges
		}
	}
	return ranges
}

func appendRelative(ranges []Range, base, start, end uint64) []Range {
	if base+start < base {
		return ranges // the base marks discarded code
	}
	return append(ranges, Range{base + start, base + end})
}

// span gives a range to something, which is known by a number.
type span struct {
	Range
	owner uint64
}

// spans are sorted and do not overlap.
type spans []span

// newSpans sorts a list in place. Where ranges overlap, the one that starts later holds; of equal ones, the first owner.
func newSpans(list []span) spans {
	slices.SortFunc(list, func(a, b span) int {
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(b.End, a.End), cmp.Compare(b.owner, a.owner))
	})
	flat := make(spans, 0, len(list))
	var open []span
	var reached uint64
	advance := func(to uint64) {
		for ; len(open) > 0; open = open[:len(open)-1] {
			top := open[len(open)-1]
			if end := min(top.End, to); reached < end {
				flat, reached = append(flat, span{Range{reached, end}, top.owner}), end
			}
			if top.End > to {
				break
			}
		}
		reached = to
	}
	for _, next := range list {
		advance(next.Start)
		open = append(open, next)
	}
	advance(^uint64(0))
	return flat
}

func (s spans) at(address uint64) (span, bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].End > address })
	if i == len(s) || !s[i].Holds(address) {
		return span{}, false
	}
	return s[i], true
}

// split yields the parts of a range in order, and whether each has an owner.
func (s spans) split(whole Range) iter.Seq2[span, bool] {
	return func(yield func(span, bool) bool) {
		rest := s[sort.Search(len(s), func(i int) bool { return s[i].End > whole.Start }):]
		for at := whole.Start; at < whole.End; {
			part, isOwned := span{Range: Range{at, whole.End}}, len(rest) > 0 && rest[0].Start <= at
			if isOwned {
				part.End, part.owner, rest = min(part.End, rest[0].End), rest[0].owner, rest[1:]
			} else if len(rest) > 0 {
				part.End = min(part.End, rest[0].Start)
			}
			if at = part.End; !yield(part, isOwned) {
				return
			}
		}
	}
}

func (s spans) memory() int { return 24 * cap(s) }
