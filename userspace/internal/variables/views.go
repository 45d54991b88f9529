package variables

import (
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

// view is a struct that stands for a run of elements elsewhere.
type view struct {
	// pointer and length are paths of fields. The pointer is the first one at or below the end of its path.
	pointer, length []string
	text            bool
}

// viewOf recognises the strings, slices and vectors of Go and Rust, and libstdc++'s string.
func viewOf(t *dataType) (view, bool) {
	switch name, language := t.baseName, t.module.unitOf(t.entry).language; {
	case language == languageGo && t.layout().member("str") != nil && name == "string":
		return view{[]string{"str"}, []string{"len"}, true}, true
	case language == languageGo && strings.HasPrefix(name, "[]"):
		return view{[]string{"array"}, []string{"len"}, false}, true
	case language == languageRust && (name == "&str" || name == "&mut str" || strings.HasPrefix(name, "&[") || strings.HasPrefix(name, "&mut [")):
		return view{[]string{"data_ptr"}, []string{"length"}, strings.HasSuffix(name, "str")}, true
	case language == languageRust && name == "String" && t.layout().scope == "alloc::string::":
		return view{[]string{"vec", "buf"}, []string{"vec", "len"}, true}, true
	case language == languageRust && strings.HasPrefix(name, "Vec<") && t.layout().scope == "alloc::vec::":
		return view{[]string{"buf"}, []string{"len"}, false}, true
	case strings.HasPrefix(name, "basic_string<char,"):
		return view{[]string{"_M_dataplus", "_M_p"}, []string{"_M_string_length"}, true}, true
	}
	return view{}, false
}

// sequence shows a view by its elements. It declines if the view's own fields are not known.
func (f *formatter) sequence(v *stack.Value, t *dataType, held content, depth int) bool {
	shape, ok := viewOf(t)
	if !ok {
		return false
	}
	pointer, pointerHeld := descend(t, held, shape.pointer)
	pointer, pointerHeld = firstPointer(pointer, pointerHeld, 0)
	length, lengthHeld := descend(t, held, shape.length)
	if pointer == nil || length == nil {
		return false
	}
	data, state := f.read(lengthHeld, 8*pointerSize)
	count, elements := littleEndian(data), f.follow(pointerHeld)
	if state != stack.Known || count > 0 && elements.pieces[0].state != stack.Known {
		return false
	}
	if !shape.text {
		element := pointer.target()
		if generic := t.layout().argument; generic != nil { // a Vec's own pointer is to bytes
			element = generic
		}
		v.Kind = stack.ArrayValue
		f.elements(v, element, elements, count, element.size, depth)
		return true
	}
	v.Kind = stack.StringValue
	if data, v.State = f.read(elements, 8*min(count, maxCharacters)); v.State == stack.Known {
		v.Truncated = count > maxCharacters
		v.Text = quoteString(v, data, 1)
	}
	return true
}

func descend(t *dataType, held content, path []string) (*dataType, content) {
	for _, name := range path {
		member := t.layout().member(name)
		if member == nil {
			return nil, held
		}
		t, held.offset = member.typ, held.offset+member.offset
	}
	return t, held
}

// firstPointer goes down through wrappers, which differ from one release of a library to the next.
func firstPointer(t *dataType, held content, depth int) (*dataType, content) {
	if t == nil || t.kind == stack.PointerValue || t.kind == stack.StringValue {
		return t, held
	}
	fields := t.layout().fields
	for _, member := range fields[:min(len(fields), 3)] {
		if depth < maxDepth {
			if found, at := firstPointer(member.typ, content{held.pieces, held.offset + member.offset}, depth+1); found != nil {
				return found, at
			}
		}
	}
	return nil, held
}
