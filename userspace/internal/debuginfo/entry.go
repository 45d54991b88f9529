package debuginfo

import (
	"debug/dwarf"
	"iter"

	"github.com/stackweave/stackweave/internal/cursor"
)

const (
	// maxInheritance bounds a chain of abstract origins and specifications.
	maxInheritance = 8
	maxDepth       = 1024
)

// Entry is a debugging information entry. It stays valid after Trim, and keeps its unit's bytes alive. Its methods
// use the Reader's caches, so they need the same exclusion as the Reader's own. The zero value must not be used.
type Entry struct {
	unit *unit
	// offset is from the start of the unit, and end from offset.
	offset uint64
	end    uint32
	shape  *abbreviation
	// data holds the attributes.
	data []byte
}

// Tag says what the entry describes.
func (e Entry) Tag() dwarf.Tag { return e.shape.tag }

// Value returns one of the entry's own attributes.
func (e Entry) Value(name dwarf.Attr) Value {
	attributes := e.shape.attributes
	for i := range attributes {
		wanted := &attributes[i]
		if dwarf.Attr(wanted.name) != name {
			continue
		}
		if wanted.form == formImplicitConst {
			return Value{Form: wanted.form, Number: uint64(wanted.implicit), unit: e.unit}
		}
		c := cursor.Cursor{Data: e.data}
		for j := range i {
			e.unit.skipValue(&c, &attributes[j])
		}
		v := readValue(&c, wanted.form, e.unit.offsetSize)
		v.unit = e.unit
		return v
	}
	return Value{}
}

// Inherited returns an attribute of the entry, or else of the abstract instance or declaration that it completes.
func (e Entry) Inherited(name dwarf.Attr) Value {
	for source := range e.lineage() {
		if v := source.Value(name); v.Present() {
			return v
		}
	}
	return Value{}
}

// lineage yields the entry, and then what it inherits from.
func (e Entry) lineage() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for i, ok := 0, true; ok && i < maxInheritance && yield(e); i++ {
			origin := e.Value(dwarf.AttrAbstractOrigin)
			if !origin.Present() {
				origin = e.Value(dwarf.AttrSpecification)
			}
			e, ok = origin.Entry()
		}
	}
}

// Children yields the entries directly below this one.
func (e Entry) Children() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		e.Walk(func(child Entry, depth int) bool { return depth > 1 || yield(child) })
	}
}

// Walk visits all entries below this one in order, until visit returns false. Its children have depth 1.
func (e Entry) Walk(visit func(below Entry, depth int) bool) {
	if !e.shape.hasChildren {
		return
	}
	u := e.unit
	c := cursor.Cursor{Data: u.file.reader.load(u)}
	c.Skip(e.offset + uint64(e.end))
	start := c.Position
	defer func() { u.file.reader.spend(c.Position - start) }()
	for depth := 1; depth > 0 && depth < maxDepth && c.More(); {
		switch below := u.next(&c); {
		case below.shape == nil:
			depth--
		case !visit(below, depth):
			return
		case below.shape.hasChildren:
			depth++
		}
	}
}
