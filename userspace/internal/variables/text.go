package variables

import (
	"bytes"
	"fmt"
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
	// What follows the end of a text is left over. In an array of bytes it is data.
	if zero := bytes.IndexByte(data, 0); zero > 0 && character.baseName == "char" && utf8.Valid(data[:zero]) {
		end = uint64(zero)
	} else {
		v.Truncated = count > maxCharacters
	}
	v.Text = character.wide + quoteString(v, data[:(end+width-1)/width*width], width)
	return true
}
