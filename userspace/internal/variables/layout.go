package variables

import (
	"debug/dwarf"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
)

// layout is the inside of a struct, class, union or enum.
type layout struct {
	read        bool
	fields      []field
	enumerators []enumerator
	// scope is what the source puts before an enumerator, such as "Colour::".
	scope string
	// A Rust enum has variants, and a discriminant if there are several.
	variants     []variant
	discriminant *field
	// argument is the first of a generic type's arguments, or nil.
	argument *dataType
}

type field struct {
	name string
	typ  *dataType
	// offset is in bits, and bits is set for a bit field.
	offset, bits uint64
	// expression, unless nil, leads from the address of the whole to the field, as for a virtual base class.
	expression []byte
}

type enumerator struct {
	name  string
	value uint64
}

type variant struct {
	field
	// tag is absent in the variant for all other values.
	tag debuginfo.Value
}

// layout is empty for a type that has no members.
func (t *dataType) layout() *layout {
	if t.members == nil {
		return &layout{}
	}
	if l := t.members; !l.read {
		l.read = true
		l.fill(t.module, t.entry)
	}
	return t.members
}

func (l *layout) fill(m *Module, compound debuginfo.Entry) {
	if l.scope = m.prefixOf(compound); flag(compound, dwarf.AttrEnumClass) {
		l.scope += sourceName(compound) + "::"
	}
	for e := range compound.Children() {
		switch tag := e.Tag(); {
		case tag == dwarf.TagEnumerator:
			l.enumerators = append(l.enumerators, enumerator{sourceName(e), e.Value(dwarf.AttrConstValue).Number})
		case (tag == dwarf.TagMember || tag == dwarf.TagInheritance) && !flag(e, dwarf.AttrDeclaration) && len(l.fields) < maxFields:
			l.fields = append(l.fields, m.readField(e))
		case tag == dwarf.TagTemplateTypeParameter && l.argument == nil:
			l.argument = m.typeOf(e)
		case tag == dwarf.TagVariantPart:
			l.fillVariants(m, e)
		}
	}
}

func (l *layout) fillVariants(m *Module, part debuginfo.Entry) {
	if e, ok := part.Value(dwarf.AttrDiscr).Entry(); ok {
		discriminant := m.readField(e)
		l.discriminant = &discriminant
	}
	for choice := range part.Children() {
		for e := range choice.Children() {
			if choice.Tag() == dwarf.TagVariant && len(l.variants) < maxFields {
				l.variants = append(l.variants, variant{m.readField(e), choice.Value(dwarf.AttrDiscrValue)})
			}
		}
	}
}

func (m *Module) readField(e debuginfo.Entry) field {
	f := field{name: sourceName(e), typ: m.typeOf(e), bits: e.Value(dwarf.AttrBitSize).Number}
	if e.Tag() == dwarf.TagInheritance {
		f.name = "<" + f.typ.name() + ">"
	}
	location := e.Value(dwarf.AttrDataMemberLoc)
	f.offset, f.expression = 8*location.Number+e.Value(dwarf.AttrDataBitOffset).Number, location.Bytes
	// The older way counts from the top of the word that holds the field.
	if fromTop := e.Value(dwarf.AttrBitOffset); fromTop.Present() {
		size := f.typ.size
		if stated := e.Value(dwarf.AttrByteSize); stated.Present() {
			size = stated.Number
		}
		f.offset += 8*size - fromTop.Number - f.bits
	}
	return f
}

// member finds a field by name, or returns nil.
func (l *layout) member(name string) *field {
	for i := range l.fields {
		if l.fields[i].name == name {
			return &l.fields[i]
		}
	}
	return nil
}
