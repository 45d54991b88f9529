package variables

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The bounds on one variable.
const (
	maxDepth    = 5
	maxElements = 200
	maxMembers  = 1000
	// maxScalarSize is that of the largest number, a complex long double.
	maxScalarSize = 32
)

// formatter turns one variable into a value.
type formatter struct {
	*activation
	// shown counts the members of the variable so far, at every depth.
	shown int
}

func (f *formatter) value(t *dataType, held content, depth int) stack.Value {
	v := stack.Value{Type: t.name(), Size: t.size, Kind: t.kind, Const: t.constant, State: stack.Known, Address: held.address()}
	switch t.kind {
	case stack.VoidValue:
		v.Text = "()"
	case stack.ArrayValue:
		f.array(&v, t, held, depth)
	case stack.StructValue, stack.ClassValue, stack.UnionValue:
		f.compound(&v, t, held, depth)
	case stack.ReferenceValue:
		f.reference(&v, t, held, depth)
	default:
		if t.size == 0 || t.size > maxScalarSize {
			v.State = stack.Unavailable
		} else if v.Bytes, v.State = f.read(held, 8*t.size); v.State == stack.Known {
			f.scalar(&v, t)
		}
	}
	if v.Text == "" {
		v.Text = "<" + string(v.State) + ">"
	}
	return v
}

// hasRoom counts one more member, or marks the value as cut short.
func (f *formatter) hasRoom(v *stack.Value, depth int) bool {
	if depth >= maxDepth || f.shown >= maxMembers || f.members >= maxMembersInProcess {
		v.Truncated = true
		return false
	}
	f.shown++
	f.members++
	return true
}

// join gives a value the text of its members. If none of them is known, neither is the value.
func join(v *stack.Value, open, end string) {
	texts := make([]string, len(v.Members), len(v.Members)+1)
	for i, member := range v.Members {
		if texts[i] = member.Text; member.Name != "" && open != "(" {
			texts[i] = member.Name + " = " + member.Text
		}
	}
	if len(v.Members) > 0 && !slices.ContainsFunc(v.Members, func(m stack.Value) bool { return m.State == stack.Known || m.Bytes != nil }) {
		v.State, v.Members, v.Truncated = v.Members[0].State, nil, false
		return
	}
	if v.Truncated {
		texts = append(texts, "...")
	}
	v.Text = open + strings.Join(texts, ", ") + end
}

// absent gives a value the state of a place that holds nothing at all.
func absent(v *stack.Value, held content) bool {
	if slices.ContainsFunc(held.pieces, func(p piece) bool { return p.state == stack.Known || p.referent != nil }) {
		return false
	}
	v.State = held.pieces[0].state
	return true
}

func (f *formatter) reference(v *stack.Value, t *dataType, held content, depth int) {
	target := f.follow(held)
	if absent(v, target) {
		return
	}
	if v.Bytes, _ = f.read(held, 8*pointerSize); v.Bytes != nil {
		v.Text = fmt.Sprintf("@%#x", littleEndian(v.Bytes))
		if depth > 0 { // a member's referent could lead anywhere
			return
		}
		v.Text += ": "
	}
	if !f.hasRoom(v, depth) {
		v.Text += "..."
		return
	}
	referent := f.value(t.target(), target, depth+1)
	v.Members, v.Text = []stack.Value{referent}, v.Text+referent.Text
	if referent.State == stack.BadPointer || v.Bytes == nil {
		v.State = referent.State
	}
}

func (f *formatter) array(v *stack.Value, t *dataType, held content, depth int) {
	if absent(v, held) {
		return
	}
	count, size, state := f.extent(t)
	if v.Size, v.State = size, state; state != stack.Known {
		return
	}
	if t.element.kind == stack.CharacterValue && f.characterArray(v, t.element, held, count) {
		return
	}
	f.elements(v, t.element, held, count, size/max(count, 1), depth)
}

func (f *formatter) elements(v *stack.Value, t *dataType, held content, count, stride uint64, depth int) {
	v.Truncated = count > maxElements
	for i := uint64(0); i < min(count, maxElements) && f.hasRoom(v, depth); i++ {
		v.Members = append(v.Members, f.value(t, held.plus(i*stride), depth+1))
	}
	join(v, "{", "}")
}

// extent returns an array's length and size, which may depend on the call.
func (f *formatter) extent(t *dataType) (count, size uint64, state stack.ValueState) {
	count, size, state = t.count, t.element.size, stack.Known
	if t.bound != nil {
		count, state = f.length(t.bound)
	}
	if state == stack.Known && size == 0 && t.element.kind == stack.ArrayValue {
		_, size, state = f.extent(t.element)
	}
	return count, count * size, state
}

func (f *formatter) length(b *bound) (uint64, stack.ValueState) {
	if b.value.IsExpression() {
		value, err := dwarfexpr.Value(b.value.Bytes, f.context(b.value.Holder(), false))
		return value + b.plus, stateOf(err)
	}
	e, ok := b.value.Entry()
	if !ok {
		return 0, stack.Unavailable
	}
	d := f.function.module.declare(e, f.frame.Site()-f.bias)
	data, state := f.read(f.locate(&d), 8*min(cmp.Or(d.typ.size, pointerSize), pointerSize))
	return littleEndian(data) + b.plus, state
}

func (f *formatter) compound(v *stack.Value, t *dataType, held content, depth int) {
	l := t.layout()
	switch {
	case absent(v, held), f.sequence(v, t, held, depth):
	case t.entry.Value(dwarf.AttrDeclaration).Present():
		v.State, v.Text = stack.Unavailable, "<incomplete type>"
	case len(l.variants) > 0:
		f.variant(v, l, held, depth)
	default:
		for i := 0; i < len(l.fields) && f.hasRoom(v, depth); i++ {
			v.Members = append(v.Members, f.field(&l.fields[i], held, depth+1))
		}
		if len(l.fields) > 0 && l.fields[0].name == "__0" { // a tuple of Rust's
			join(v, "(", ")")
		} else {
			join(v, "{", "}")
		}
	}
}

func (f *formatter) field(member *field, held content, depth int) stack.Value {
	v := f.value(member.typ, f.fieldContent(member, held), depth)
	v.Name = member.name
	return v
}

func (f *formatter) fieldContent(member *field, held content) content {
	if member.expression != nil {
		// The expression is most often a sum, which works on an offset as well as on an address.
		base := held.address()
		address, err := dwarfexpr.Value(member.expression, &dwarfexpr.Context{Memory: f.Read}, base)
		if err != nil {
			return missing(stack.Unavailable)
		}
		if held = held.plus(address - base); base != 0 {
			held = inMemory(address)
		}
	}
	held.offset += member.offset
	if member.bits == 0 {
		return held
	}
	data, state := f.read(held, min(member.bits, 8*maxScalarSize))
	if state != stack.Known {
		return missing(state)
	}
	data = append(data, make([]byte, maxScalarSize-len(data))...)
	if top := min(member.bits, 8*maxScalarSize) - 1; member.typ.signed && data[top/8]>>(top%8)&1 != 0 {
		for bit := top; bit < 8*maxScalarSize; bit++ {
			data[bit/8] |= 1 << (bit % 8)
		}
	}
	return whole(piece{state: stack.Known, data: data})
}

// variant shows the case that a Rust enum is in.
func (f *formatter) variant(v *stack.Value, l *layout, held content, depth int) {
	v.Kind = stack.EnumValue
	chosen := slices.IndexFunc(l.variants, func(c variant) bool { return !c.tag.Present() })
	if d := l.discriminant; d != nil {
		size := min(d.typ.size, pointerSize)
		data, state := f.read(f.fieldContent(d, held), 8*size)
		if v.State = state; state != stack.Known {
			return
		}
		if i := slices.IndexFunc(l.variants, func(c variant) bool {
			return c.tag.Present() && truncate(c.tag.Number|littleEndian(c.tag.Bytes), size) == littleEndian(data)
		}); i >= 0 {
			chosen = i
		}
	}
	if chosen < 0 {
		v.State = stack.Unavailable
		return
	}
	c := &l.variants[chosen]
	if v.Text = c.name; len(c.typ.layout().fields) == 0 || !f.hasRoom(v, depth) {
		return
	}
	inner := f.field(&c.field, held, depth+1)
	if v.Members = []stack.Value{inner}; !strings.HasPrefix(inner.Text, "(") {
		v.Text += " "
	}
	v.Text += inner.Text
}

func truncate(number, size uint64) uint64 { return number & (1<<(8*size) - 1) }
