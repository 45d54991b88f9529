package variables

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The DW_ATE encodings of base types.
const (
	encodingBoolean = iota + 2
	encodingComplex
	encodingFloat
	encodingSigned
	encodingSignedCharacter
	encodingUnsigned
	encodingUnsignedCharacter
	encodingUTF = 0x10
)

const (
	// maxTypeDepth bounds a chain of typedefs, qualifiers and pointers.
	maxTypeDepth = 32
	maxTypeName  = 1024
	maxFields    = 4096
)

// dataType is a type, with its typedefs and qualifiers seen through.
type dataType struct {
	module *Module
	// entry is the type behind the typedefs, and baseName its own name.
	entry    debuginfo.Entry
	baseName string
	// A declaration puts its name between left and right: "int (*" and ")[4]".
	left, right      string
	kind             stack.ValueKind
	size             uint64
	constant, signed bool
	// wide is what C puts before a literal of a wide character type, such as "L".
	wide string
	// element is what an array holds, or what a pointer points to. For a named pointer it is nil until target is called.
	element *dataType
	// count is an array's length, unless bound has to be evaluated for it.
	count uint64
	bound *bound
	// members is shared with the type's typedefs.
	members *layout
}

// bound gives the length of an array, as value + plus, since DWARF states either a count or the last index.
type bound struct {
	value debuginfo.Value
	plus  uint64
}

// These two belong to no module, and are shared by all, so they must not be changed.
var (
	voidType    = &dataType{left: "void", kind: stack.VoidValue}
	unknownType = &dataType{left: "?", kind: stack.OtherValue}
)

var widePrefixes = map[string]string{"wchar_t": "L", "char16_t": "u", "char32_t": "U"}

func (t *dataType) name() string {
	if strings.HasPrefix(t.right, "[") || t.right == "" || strings.HasSuffix(t.left, "*") || strings.HasSuffix(t.left, "&") {
		return t.left + t.right
	}
	return t.left + " " + t.right
}

func (t *dataType) target() *dataType {
	if t.element == nil {
		t.element = t.module.typeOf(t.entry)
	}
	return t.element
}

// typeOf returns the type that an entry has, returns or points to.
func (m *Module) typeOf(e debuginfo.Entry) *dataType { return m.typeBelow(e, 0) }

func (m *Module) typeBelow(e debuginfo.Entry, depth int) *dataType {
	reference := e.Inherited(dwarf.AttrType)
	if !reference.Present() {
		return voidType
	}
	if target, ok := reference.Entry(); ok && depth < maxTypeDepth {
		return m.typeAt(target, depth+1)
	}
	return unknownType
}

func (m *Module) typeAt(e debuginfo.Entry, depth int) *dataType {
	t := m.types[e.Key()]
	if t == nil {
		m.types[e.Key()] = unknownType // for one that contains itself
		t = m.readType(e, depth)
		if len(t.left)+len(t.right) > maxTypeName {
			t.left, t.right = (t.left + t.right)[:maxTypeName]+"...", ""
		}
		m.types[e.Key()] = t
	}
	return t
}

func (m *Module) readType(e debuginfo.Entry, depth int) *dataType {
	// A struct that is in a type unit leaves only its signature here.
	if full, ok := e.Value(dwarf.AttrSignature).Entry(); ok && depth < maxTypeDepth {
		copied := *m.typeAt(full, depth+1)
		return &copied
	}
	name := e.Inherited(dwarf.AttrName).Text()
	t := &dataType{module: m, entry: e, baseName: name, left: name, kind: stack.OtherValue, size: e.Value(dwarf.AttrByteSize).Number}
	switch tag := e.Tag(); tag {
	case dwarf.TagBaseType:
		t.setEncoding(e.Value(dwarf.AttrEncoding).Number)
	case dwarf.TagTypedef:
		*t = *m.typeBelow(e, depth)
		t.left, t.right = m.prefixOf(e)+name, ""
		if widePrefixes[name] != "" && t.kind == stack.IntegerValue {
			t.kind, t.wide = stack.CharacterValue, widePrefixes[name]
		}
	case dwarf.TagConstType, dwarf.TagVolatileType, dwarf.TagRestrictType, dwarf.TagAtomicType:
		*t = *m.typeBelow(e, depth)
		t.qualify(tag)
	case dwarf.TagPointerType, dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
		t.setPointer(depth)
	case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType, dwarf.TagEnumerationType:
		t.setCompound(depth)
	case dwarf.TagArrayType:
		t = m.readArray(e, depth)
		if name != "" {
			t.left, t.right = name, ""
		}
	case dwarf.TagSubroutineType:
		t.setFunction(depth)
	case dwarf.TagPtrToMemberType:
		if t.left, t.size = "pointer to member", pointerSize; m.typeBelow(e, depth).isCode() {
			t.size *= 2
		}
	case dwarf.TagUnspecifiedType:
		if strings.Contains(name, "nullptr") {
			t.kind, t.size, t.element = stack.PointerValue, pointerSize, voidType
		}
	}
	t.left = cmp.Or(t.left, "?")
	return t
}

func (t *dataType) isCode() bool { return t.module != nil && t.entry.Tag() == dwarf.TagSubroutineType }

func (m *Module) prefixOf(e debuginfo.Entry) string {
	if declared, ok := e.Value(dwarf.AttrSpecification).Entry(); ok {
		e = declared
	}
	return m.unitOf(e).prefix(e)
}

func (t *dataType) setEncoding(encoding uint64) {
	t.signed = encoding == encodingSigned || encoding == encodingSignedCharacter
	switch {
	case t.size == 0:
		t.kind = stack.VoidValue
	case encoding == encodingBoolean:
		t.kind = stack.BooleanValue
	case encoding == encodingComplex:
		t.kind = stack.ComplexValue
	case encoding == encodingFloat:
		t.kind = stack.FloatValue
	case encoding == encodingSignedCharacter, encoding == encodingUnsignedCharacter, encoding == encodingUTF, t.baseName == "wchar_t":
		t.kind, t.wide = stack.CharacterValue, widePrefixes[t.baseName]
	case encoding == encodingSigned, encoding == encodingUnsigned:
		t.kind = stack.IntegerValue
	}
}

func (t *dataType) qualify(tag dwarf.Tag) {
	word := map[dwarf.Tag]string{
		dwarf.TagConstType: "const", dwarf.TagVolatileType: "volatile", dwarf.TagRestrictType: "restrict", dwarf.TagAtomicType: "_Atomic",
	}[tag]
	t.constant = t.constant || tag == dwarf.TagConstType
	if strings.HasSuffix(t.left, "*") || strings.HasSuffix(t.left, "&") || strings.HasSuffix(t.left, "* const") {
		t.left += " " + word
	} else if !strings.HasPrefix(t.left, word+" ") { // GCC qualifies both an array and its elements
		t.left = word + " " + t.left
	}
}

func (t *dataType) setPointer(depth int) {
	t.kind, t.size = stack.ReferenceValue, pointerSize
	mark := map[dwarf.Tag]string{dwarf.TagPointerType: "*", dwarf.TagReferenceType: "&", dwarf.TagRvalueReferenceType: "&&"}[t.entry.Tag()]
	if mark == "*" && !strings.HasPrefix(t.baseName, "&") {
		t.kind = stack.PointerValue
	}
	// Rust and Go name their pointers, and Go's can point to themselves.
	if t.baseName != "" {
		if target, ok := t.entry.Value(dwarf.AttrType).Entry(); ok && target.Tag() == dwarf.TagSubroutineType && t.module.unitOf(target).language != languageGo {
			t.kind = stack.FunctionValue
		}
		return
	}
	t.element = t.module.typeBelow(t.entry, depth)
	t.left, t.right = t.element.left, t.element.right
	if !strings.HasSuffix(t.left, "*") {
		t.left += " "
	}
	if t.right != "" && t.right[0] != ')' {
		t.left, t.right = t.left+"(", ")"+t.right
	}
	t.left += mark
	if t.element.isCode() {
		t.kind = stack.FunctionValue
	} else if t.element.kind == stack.CharacterValue && mark == "*" {
		t.kind = stack.StringValue
	}
}

func (t *dataType) setCompound(depth int) {
	t.kind = map[dwarf.Tag]stack.ValueKind{
		dwarf.TagStructType: stack.StructValue, dwarf.TagClassType: stack.ClassValue,
		dwarf.TagUnionType: stack.UnionValue, dwarf.TagEnumerationType: stack.EnumValue,
	}[t.entry.Tag()]
	t.members = &layout{}
	if t.left = t.module.prefixOf(t.entry) + t.baseName; t.baseName == "" || t.module.unitOf(t.entry).isC() {
		t.left = string(t.kind) + " " + cmp.Or(t.baseName, "{...}")
	}
	if t.kind == stack.EnumValue {
		underlying := t.module.typeBelow(t.entry, depth)
		t.size, t.signed = cmp.Or(t.size, underlying.size), underlying.signed || underlying == voidType
	}
}

func (t *dataType) setFunction(depth int) {
	if t.module.unitOf(t.entry).language == languageGo {
		t.kind, t.size = stack.FunctionValue, pointerSize
		return
	}
	var parameters []string
	for e := range t.entry.Children() {
		if e.Tag() == dwarf.TagUnspecifiedParameters {
			parameters = append(parameters, "...")
		} else if e.Tag() == dwarf.TagFormalParameter && len(parameters) < maxTypeName {
			parameters = append(parameters, t.module.typeBelow(e, depth).name())
		}
	}
	result := t.module.typeBelow(t.entry, depth)
	t.left, t.right = result.left, "("+cmp.Or(strings.Join(parameters, ", "), "void")+")"+result.right
}

// readArray makes an array of arrays out of one with several dimensions.
func (m *Module) readArray(e debuginfo.Entry, depth int) *dataType {
	var lengths []bound
	for dimension := range e.Children() {
		length := bound{value: dimension.Value(dwarf.AttrCount)}
		if !length.value.Present() {
			length = bound{dimension.Value(dwarf.AttrUpperBound), 1}
		}
		if dimension.Tag() == dwarf.TagSubrangeType && len(lengths) < maxTypeDepth {
			lengths = append(lengths, length)
		}
	}
	if lengths == nil {
		lengths = []bound{{}}
	}
	t := m.typeBelow(e, depth)
	for i := len(lengths) - 1; i >= 0; i-- {
		t = &dataType{module: m, entry: e, kind: stack.ArrayValue, element: t, left: t.left, constant: t.constant}
		if length := &lengths[i]; length.value.IsConstant() {
			t.count = length.value.Number + length.plus
			t.size, t.right = t.count*t.element.size, fmt.Sprintf("[%d]", t.count)
		} else if t.right = "[]"; length.value.Present() {
			t.bound = length
		}
		t.right += t.element.right
	}
	return t
}
