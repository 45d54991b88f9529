// Package printable makes text from outside, such as symbols, thread names and paths, safe to show.
package printable

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// String returns text as one line of valid UTF-8 that cannot steer a terminal. Control characters, line separators,
// marks that reorder text and invalid bytes are spelt as \x1b or \u202e. The rest is unchanged.
func String(text string) string {
	if !strings.ContainsFunc(text, mayNeedEscape) {
		return text
	}
	var clean strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case !mayNeedEscape(r), r == utf8.RuneError && size > 1:
			clean.WriteString(text[:size])
		case size == 1:
			fmt.Fprintf(&clean, `\x%02x`, text[0])
		default:
			fmt.Fprintf(&clean, `\u%04x`, r)
		}
		text = text[size:]
	}
	return clean.String()
}

// mayNeedEscape includes RuneError, which stands for an invalid byte as well as for itself.
func mayNeedEscape(r rune) bool {
	if r < 0xa0 {
		return r < ' ' || r >= 0x7f
	}
	// XML forbids the two code points above RuneError.
	return r >= utf8.RuneError && r <= 0xffff || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r)
}
