package variables

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxCharacters = 200
	maxWidth      = 4
)

var escapes = map[rune]byte{'\a': 'a', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't', '\v': 'v', '\\': '\\'}

// quote spells characters of a width as C does. Narrow ones are taken to be UTF-8.
func quote(data []byte, width uint64, mark byte) string {
	text := []byte{mark}
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if width > 1 {
			size = min(int(width), len(data))
			r = rune(littleEndian(data[:size]))
		}
		switch {
		case r == rune(mark):
			text = append(text, '\\', mark)
		case escapes[r] != 0:
			text = append(text, '\\', escapes[r])
		case unicode.IsPrint(r) && r != utf8.RuneError:
			text = utf8.AppendRune(text, r)
		case width > 1 && uint32(r) > 0xff:
			text = fmt.Appendf(text, `\x%x`, uint32(r))
		case width > 1:
			text = fmt.Appendf(text, `\%03o`, r)
		default:
			for _, b := range data[:size] {
				text = fmt.Appendf(text, `\%03o`, b)
			}
		}
		data = data[size:]
	}
	return string(append(text, mark))
}

func quoteString(v *stack.Value, data []byte, width uint64) string {
	if v.Truncated {
		return quote(data, width, '"') + "..."
	}
	return quote(data, width, '"')
}

// terminated shows the C string at an address, as far as it can be read.
func (f *formatter) terminated(v *stack.Value, character *dataType, address uint64) string {
	width := min(max(character.size, 1), maxWidth)
	var data []byte
	for next := make([]byte, width); ; data = append(data, next...) {
		state := stateOf(f.Read(address+uint64(len(data)), next))
		if state != stack.Known && len(data) == 0 {
			v.State = state
			return "<" + string(state) + ">"
		}
		if state == stack.Known && littleEndian(next) == 0 {
			break
		}
		if v.Truncated = state != stack.Known || uint64(len(data)) == maxCharacters*width; v.Truncated {
			break
		}
	}
	return character.wide + quoteString(v, data, width)
}

// characterArray shows an array as a string, unless some of it is not known.
func (f *formatter) characterArray(v *stack.Value, character *dataType, held content, count uint64) bool {
	width := min(max(character.size, 1), maxWidth)
	data, state := f.read(held, 8*width*min(count, maxCharacters))
	if state != stack.Known {
		return false
	}
	end := uint64(len(bytes.TrimRight(data, "\x00")))
	// What follows the end of a text is left-over. In an array of bytes it is data.
	if zero := bytes.IndexByte(data, 0); zero > 0 && character.baseName == "char" && utf8.Valid(data[:zero]) {
		end = uint64(zero)
	} else {
		v.Truncated = count > maxCharacters
	}
	v.Text = character.wide + quoteString(v, data[:(end+width-1)/width*width], width)
	return true
}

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
