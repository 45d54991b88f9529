package debuginfo

import "github.com/stackweave/stackweave/internal/cursor"

// The kinds of entry in a location list of DWARF 5. Split DWARF 4 has the first three.
const (
	locationBaseIndex = iota + 1
	locationIndexIndex
	locationIndexLength
	locationOffsets
	locationDefault
	locationBase
	locationStartEnd
	locationStartLength
	locationGNUViews
)

// Key identifies an entry. It can be compared, and stays the same if the entry's unit is read again.
type Key struct {
	file   *file
	offset uint64
}

// Key returns the entry's identity.
func (e Entry) Key() Key { return Key{e.unit.file, e.unit.offset + e.offset} }

// Root returns the entry that describes this one's unit.
func (e Entry) Root() Entry { return e.unit.root }

// InUnit returns the entry at an offset from the start of this one's unit, as expressions refer to types.
func (e Entry) InUnit(offset uint64) (Entry, bool) { return e.unit.entryAt(offset) }

// InSection returns the entry at an offset in this one's section, as expressions refer to variables.
func (e Entry) InSection(offset uint64) (Entry, bool) {
	return Value{Form: formRefAddr, Number: offset, unit: e.unit}.Entry()
}

// IndexedAddress returns one of the addresses that the expressions in this entry's unit refer to by index.
func (e Entry) IndexedAddress(index uint64) (uint64, bool) { return e.unit.indexedAddress(index) }

// Holder returns the root of the unit that the value was read from, which gives an expression its meaning.
func (v Value) Holder() Entry { return v.unit.root }

// IsConstant reports whether Number holds a constant.
func (v Value) IsConstant() bool {
	switch v.Form {
	case formData1, formData2, formData4, formData8, formSdata, formUdata, formImplicitConst:
		return true
	}
	return false
}

// IsNegative reports whether the value is a signed constant below zero.
func (v Value) IsNegative() bool {
	return (v.Form == formSdata || v.Form == formImplicitConst) && int64(v.Number) < 0
}

// IsExpression reports whether Bytes holds an expression or a block.
func (v Value) IsExpression() bool {
	switch v.Form {
	case formExprloc, formBlock, formBlock1, formBlock2, formBlock4:
		return true
	}
	return false
}

// LocationAt returns the expression that a location, or a list of them, gives for an address. It may be empty.
func (v Value) LocationAt(address uint64) (expression []byte) {
	if !v.Present() || v.IsExpression() {
		return v.Bytes
	}
	u, section, offset := v.unit, "loclists", v.Number
	switch {
	case u.version < 5:
		section, offset = "loc", offset+u.locListsBase
	case v.Form == formLoclistx:
		relative, ok := u.file.word(section, u.locListsBase+v.Number*uint64(u.offsetSize), u.offsetSize)
		if !ok {
			return nil
		}
		offset = u.locListsBase + relative
	case u.skeleton != nil:
		offset += u.locListsBase - u.listsHeaderSize()
	}
	u.file.parse(section, offset, func(c *cursor.Cursor) {
		if u.version < 5 && u.skeleton == nil {
			expression = u.searchOldLocations(c, address)
		} else {
			expression = u.searchLocations(c, address)
		}
	})
	return expression
}

func (u *unit) searchOldLocations(c *cursor.Cursor, address uint64) []byte {
	for base := u.base; ; {
		switch start, end := c.Unsigned(addressSize), c.Unsigned(addressSize); {
		case start == 0 && end == 0 || c.Overrun:
			return nil
		case start == ^uint64(0):
			base = end
		default:
			if expression := c.Bytes(c.Unsigned(2)); (Range{base + start, base + end}).Holds(address) {
				return expression
			}
		}
	}
}

func (u *unit) searchLocations(c *cursor.Cursor, address uint64) (otherwise []byte) {
	indexed := func() uint64 {
		found, _ := u.indexedAddress(c.ULEB())
		return found
	}
	// number reads what has a fixed size in split DWARF 4.
	number := func(size int) uint64 {
		if u.version < 5 {
			return c.Unsigned(size)
		}
		return c.ULEB()
	}
	for base := u.base; ; {
		var covered Range
		switch c.Byte() {
		case locationBaseIndex:
			base = indexed()
			continue
		case locationBase:
			base = c.Unsigned(addressSize)
			continue
		case locationGNUViews:
			c.ULEB()
			c.ULEB()
			continue
		case locationDefault:
			otherwise = c.Bytes(c.ULEB())
			continue
		case locationIndexIndex:
			covered = Range{indexed(), indexed()}
		case locationIndexLength:
			covered.Start = indexed()
			covered.End = covered.Start + number(4)
		case locationOffsets:
			covered = Range{base + c.ULEB(), base + c.ULEB()}
		case locationStartEnd:
			covered = Range{c.Unsigned(addressSize), c.Unsigned(addressSize)}
		case locationStartLength:
			covered.Start = c.Unsigned(addressSize)
			covered.End = covered.Start + c.ULEB()
		default:
			return otherwise
		}
		if expression := c.Bytes(number(2)); covered.Holds(address) {
			return expression
		}
	}
}
