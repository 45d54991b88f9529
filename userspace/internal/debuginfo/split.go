package debuginfo

import "debug/dwarf"

// The columns of a package's index. Those that we use have the same numbers in versions 2 and 5, but for the last.
const (
	columnInfo       = 1
	columnAbbrev     = 3
	columnLocLists   = 5
	columnStrOffsets = 6
	columnRangeLists = 8
)

// shares holds where a unit's part of each section of a package begins, by column.
type shares [columnRangeLists + 1]uint64

// splitUnit returns the unit that has a skeleton's entries. Any other unit, and a skeleton whose file is missing
// or stale, is returned itself.
func (r *Reader) splitUnit(skeleton *unit) *unit {
	name := firstPresent(skeleton.root.Value(dwarf.AttrDwoName), skeleton.root, attrGNUDwoName)
	if !name.Present() || r.files.Split == nil {
		return skeleton
	}
	if !r.askedForArchive {
		r.askedForArchive, r.archive = true, r.newFile(r.files.Archive(), ".dwo")
		r.allowFor(r.archive)
	}
	if at, ok := r.archive.sharesOf(skeleton.id); ok {
		if u := r.archive.readSplit(skeleton, at); u != nil {
			return u
		}
	}
	f := r.newFile(r.files.Split(skeleton.root.Value(dwarf.AttrCompDir).Text(), name.Text()), ".dwo")
	if f == nil {
		r.cutShort = true
		return skeleton
	}
	r.spend(int(f.elf.Size) / workFactor)
	f.scanTo(f.section("info").Size())
	for _, start := range f.starts {
		if u := f.readSplit(skeleton, shares{columnInfo: start}); u != nil {
			u.infoBase = 0
			return u
		}
	}
	r.cutShort = true
	return skeleton
}

func (f *file) readSplit(skeleton *unit, at shares) *unit {
	u := f.readUnit(at[columnInfo], at[columnAbbrev])
	if u == nil || u.id != skeleton.id {
		return nil
	}
	u.skeleton, u.base = skeleton, skeleton.base
	u.infoBase, u.strOffsetsBase, u.locListsBase = at[columnInfo], at[columnStrOffsets], at[columnLocLists]
	if u.version >= 5 {
		u.strOffsetsBase += 2 * uint64(u.offsetSize)
		u.locListsBase += u.listsHeaderSize()
		u.rangeListsBase = at[columnRangeLists] + u.listsHeaderSize()
	}
	return u
}

func (u *unit) listsHeaderSize() uint64 { return 2*uint64(u.offsetSize) + 4 }

// sharesOf looks a unit up in a package's hash table.
func (f *file) sharesOf(id uint64) (at shares, ok bool) {
	const headerSize, maxColumns, maxProbes = 16, 16, 1024
	if f == nil {
		return at, false
	}
	if _, known := f.sections["cu_index"]; !known {
		f.sections["cu_index"] = f.elf.Paged(".debug_cu_index")
	}
	word := func(offset uint64, size int) uint64 {
		value, _ := f.word("cu_index", offset, size)
		return value
	}
	columns, slots := word(4, 4), word(12, 4)
	slot, stride := id&(slots-1), id>>32&(slots-1)|1
	for range min(slots, maxProbes) {
		row := word(headerSize+8*slots+4*slot, 4)
		if row == 0 {
			break
		}
		if word(headerSize+8*slot, 8) == id {
			table := headerSize + 12*slots
			for i := range min(columns, maxColumns) {
				if column := word(table+4*i, 4); column < uint64(len(at)) {
					at[column] = word(table+4*(row*columns+i), 4)
				}
			}
			return at, true
		}
		slot = (slot + stride) & (slots - 1)
	}
	return at, false
}
