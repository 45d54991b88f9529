package printable

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"
)

// Marshal is json.Marshal, but for the characters that String would not show, which it spells as escapes. They decode
// to the same text, and cannot steer the terminal or the editor in which the document is read.
func Marshal(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	return escapeJSON(text), err
}

// NewEncoder is json.NewEncoder, with the escapes of Marshal.
func NewEncoder(w io.Writer) *json.Encoder { return json.NewEncoder(jsonWriter{w}) }

// jsonWriter relies on an encoder's writing whole values, so that no character is split.
type jsonWriter struct{ io.Writer }

func (w jsonWriter) Write(text []byte) (int, error) {
	if _, err := w.Writer.Write(escapeJSON(text)); err != nil {
		return 0, err
	}
	return len(text), nil
}

// escapeJSON takes what package json has written, in which bytes from 0x7f on occur only inside strings, and control
// characters below that are escaped already. So it need not know where the strings are.
func escapeJSON(text []byte) []byte {
	var clean []byte
	done := 0
	for at := 0; at < len(text); at++ {
		if text[at] < 0x7f {
			continue
		}
		r, size := utf8.DecodeRune(text[at:])
		if mayNeedEscape(r) && r != utf8.RuneError {
			clean, done = fmt.Appendf(append(clean, text[done:at]...), `\u%04x`, r), at+size
		}
		at += size - 1
	}
	if clean == nil {
		return text
	}
	return append(clean, text[done:]...)
}
