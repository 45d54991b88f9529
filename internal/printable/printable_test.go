package printable

import "testing"

func TestString(t *testing.T) {
	for text, want := range map[string]string{
		`std::vector<é, 日本>\n`: `std::vector<é, 日本>\n`,
		"a\x1b]0;title\a\r\n":  `a\x1b]0;title\x07\x0d\x0a`,
		"\u009b2J\x7f":         `\u009b2J\x7f`,
		"cut \xe6\x97":         `cut \xe6\x97`,
		"\u202eevil\u2028":     `\u202eevil\u2028`,
		"\ufffd":               "\ufffd",
	} {
		if got := String(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
