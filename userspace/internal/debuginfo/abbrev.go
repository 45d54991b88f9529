package debuginfo

import (
	"debug/dwarf"
	"slices"
	"unsafe"

	"github.com/stackweave/stackweave/internal/cursor"
)

const (
	maxAbbreviationCode = 1 << 16
	maxAttributes       = 64
)

// abbreviation is the shape that entries share.
type abbreviation struct {
	tag        dwarf.Tag
	attributes []attribute
	// size is that of all the attributes together, or variableSize.
	size        int16
	hasChildren bool
	hasCode     bool
}

type attribute struct {
	name     uint16
	form     Form
	size     int16
	implicit int64
}

// abbreviations is indexed by code. An unused code has tag zero.
type abbreviations []abbreviation

type abbreviationsKey struct {
	offset     uint64
	offsetSize int
}

func (f *file) abbreviationsAt(key abbreviationsKey) abbreviations {
	table, known := f.abbreviations[key]
	if known {
		return table
	}
	f.parse("abbrev", key.offset, func(c *cursor.Cursor) {
		table, f.pool = append(f.draft[:0], abbreviation{}), f.pool[:0]
		for code := c.ULEB(); code != 0 && code < maxAbbreviationCode; code = c.ULEB() {
			if missing := int(code) + 1 - len(table); missing > 0 {
				table = append(table, make(abbreviations, missing)...)
			}
			table[code], f.pool = parseAbbreviation(c, f.pool, key.offsetSize)
		}
	})
	f.draft, table = table, table.clone()
	f.abbreviations[key] = table
	held := table.memory()
	f.hold(held)
	f.reader.spend(held / 16)
	return table
}

// clone returns a copy that takes no more room than it needs.
func (table abbreviations) clone() abbreviations {
	table = slices.Clone(table)
	pool := make([]attribute, 0, table.attributeCount())
	for i := range table {
		first := len(pool)
		pool = append(pool, table[i].attributes...)
		table[i].attributes = pool[first:]
	}
	return table
}

func (table abbreviations) attributeCount() (count int) {
	for i := range table {
		count += len(table[i].attributes)
	}
	return count
}

func (table abbreviations) memory() int {
	return len(table)*int(unsafe.Sizeof(abbreviation{})) + table.attributeCount()*int(unsafe.Sizeof(attribute{}))
}

// parseAbbreviation takes the room for its attributes from a pool, which it returns.
func parseAbbreviation(c *cursor.Cursor, pool []attribute, offsetSize int) (abbreviation, []attribute) {
	a, first := abbreviation{tag: dwarf.Tag(c.ULEB()), hasChildren: c.Byte() != 0}, len(pool)
	for {
		name, form := c.ULEB(), Form(c.ULEB())
		if name == 0 && form == 0 || c.Overrun {
			break
		}
		next := attribute{name: uint16(name), form: form, size: int16(form.size(offsetSize))}
		if form == formImplicitConst {
			next.implicit = c.SLEB()
		}
		if next.size == variableSize || a.size == variableSize {
			a.size = variableSize
		} else {
			a.size += next.size
		}
		a.hasCode = a.hasCode || dwarf.Attr(name) == dwarf.AttrLowpc || dwarf.Attr(name) == dwarf.AttrRanges
		if len(pool)-first <= maxAttributes {
			pool = append(pool, next)
		}
	}
	if c.Overrun || len(pool)-first > maxAttributes {
		return abbreviation{}, pool[:first]
	}
	a.attributes = pool[first:len(pool):len(pool)]
	return a, pool
}
