package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"

	"github.com/stackweave/stackweave/internal/cursor"
)

// The unit types of DWARF 5 that have more in their header.
const (
	unitType         = 2
	unitSkeleton     = 4
	unitSplitCompile = 5
	unitSplitType    = 6
)

// The attributes of split DWARF before version 5.
const (
	attrGNUDwoName    dwarf.Attr = 0x2130
	attrGNUDwoID      dwarf.Attr = 0x2131
	attrGNURangesBase dwarf.Attr = 0x2132
	attrGNUAddrBase   dwarf.Attr = 0x2133
)

// unitBytes is about what a unit and its root entry take.
const unitBytes = 400

// unit is the header of a unit: enough to read any one of its entries.
type unit struct {
	file         *file
	offset, size uint64 // in .debug_info, header included
	version      int
	offsetSize   int
	// id pairs a skeleton with its split unit, or is a type unit's signature.
	id            uint64
	abbreviations abbreviations
	root          Entry

	// base is the address that range and location lists start from.
	base uint64
	// These are where the unit's share of each section begins.
	infoBase, addrBase, strOffsetsBase, rangeListsBase, locListsBase uint64

	// skeleton is set in a split unit.
	skeleton *unit
	// data holds the whole unit while it is one of the Reader's recent ones.
	data []byte
	// containers is nil until a parent is asked for.
	containers []container
}

// readUnit returns nil for a unit that cannot be read.
func (f *file) readUnit(offset, abbreviationsBase uint64) *unit {
	c := cursor.Cursor{Data: f.read("info", offset, 48)}
	length, offsetSize := readLength(&c)
	u := &unit{file: f, offset: offset, size: uint64(c.Position) + length, offsetSize: offsetSize}
	var table uint64
	var pointerSize uint8
	if u.version = int(c.Unsigned(2)); u.version < 5 {
		table, pointerSize = c.Unsigned(offsetSize), c.Byte()
		if f.holdsTypes {
			c.Skip(8 + uint64(offsetSize))
		}
	} else {
		kind := c.Byte()
		pointerSize, table = c.Byte(), c.Unsigned(offsetSize)
		switch kind {
		case unitSkeleton, unitSplitCompile:
			u.id = c.Unsigned(8)
		case unitType, unitSplitType:
			u.id = c.Unsigned(8)
			c.Unsigned(offsetSize)
		}
	}
	if c.Overrun || u.version < 2 || u.version > 5 || pointerSize != addressSize || length > maxUnitSize {
		return nil
	}
	u.abbreviations = f.abbreviationsAt(abbreviationsKey{abbreviationsBase + table, offsetSize})
	root, ok := u.entryAt(uint64(c.Position))
	if !ok {
		return nil
	}
	root.data = slices.Clone(root.data) // so as not to keep a page alive
	u.root = root
	u.id = cmp.Or(u.id, root.Value(attrGNUDwoID).Number)
	u.addrBase = cmp.Or(root.Value(dwarf.AttrAddrBase).Number, root.Value(attrGNUAddrBase).Number)
	u.strOffsetsBase = root.Value(dwarf.AttrStrOffsetsBase).Number
	u.rangeListsBase = root.Value(dwarf.AttrRnglistsBase).Number
	u.locListsBase = root.Value(dwarf.AttrLoclistsBase).Number
	u.base, _ = root.Value(dwarf.AttrLowpc).Address()
	return u
}

// indexedAddress reads the skeleton's table, since only the linked file can hold addresses.
func (u *unit) indexedAddress(index uint64) (uint64, bool) {
	u = cmp.Or(u.skeleton, u)
	return u.file.word("addr", u.addrBase+index*addressSize, addressSize)
}

// entryAt takes an offset from the start of the unit.
func (u *unit) entryAt(offset uint64) (e Entry, ok bool) {
	switch {
	case offset >= u.size:
	case u.data != nil:
		e = u.next(&cursor.Cursor{Data: u.data[min(offset, uint64(len(u.data))):]})
	default:
		u.file.parse("info", u.offset+offset, func(c *cursor.Cursor) { e = u.next(c) })
	}
	e.offset = offset
	return e, e.shape != nil
}

// contents returns the whole unit.
func (u *unit) contents() []byte {
	if u.data != nil {
		return u.data
	}
	return u.file.read("info", u.offset, u.size)
}

// next decodes the entry at the cursor. It has no shape if it ends a list of siblings, or is malformed.
func (u *unit) next(c *cursor.Cursor) Entry {
	offset := c.Position
	shape := u.shapeAt(c)
	start := c.Position
	if shape != nil {
		u.skipAttributes(c, shape)
	}
	if c.Overrun {
		return Entry{}
	}
	return Entry{unit: u, offset: uint64(offset), end: uint32(c.Position - offset), shape: shape, data: c.Data[start:c.Position]}
}

func (u *unit) shapeAt(c *cursor.Cursor) *abbreviation {
	code := c.ULEB()
	if code < uint64(len(u.abbreviations)) && u.abbreviations[code].tag != 0 {
		return &u.abbreviations[code]
	}
	if code != 0 {
		c.Fail()
	}
	return nil
}

func (u *unit) skipAttributes(c *cursor.Cursor, shape *abbreviation) {
	if shape.size != variableSize {
		c.Skip(uint64(shape.size))
		return
	}
	for i := range shape.attributes {
		u.skipValue(c, &shape.attributes[i])
	}
}

func (u *unit) skipValue(c *cursor.Cursor, a *attribute) {
	switch {
	case a.size != variableSize:
		c.Skip(uint64(a.size))
	case a.form == formIndirect:
		readValue(c, a.form, u.offsetSize)
	default:
		readVariable(c, a.form)
	}
}

// readLength reads the field that begins a unit or a table, which also tells the size of offsets in it.
func readLength(c *cursor.Cursor) (length uint64, offsetSize int) {
	if length = c.Unsigned(4); length == 0xffffffff {
		return c.Unsigned(8), 8
	}
	return length, 4
}
