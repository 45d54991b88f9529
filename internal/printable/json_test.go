package printable

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestJSONOfEveryCharacter(t *testing.T) {
	var all strings.Builder
	for r := range unicode.MaxRune + 1 {
		if utf8.ValidRune(r) {
			all.WriteString(string(r) + `\`)
		}
	}
	text, err := Marshal(all.String())
	var encoded bytes.Buffer
	var back string
	if err != nil || NewEncoder(&encoded).Encode(all.String()) != nil || encoded.String() != string(text)+"\n" {
		t.Fatal("Marshal and the encoder differ:", err)
	}
	if err := json.Unmarshal(text, &back); err != nil || back != all.String() {
		t.Error("the text does not come back:", err)
	}
	for _, r := range string(text) {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			t.Errorf("%U is not escaped", r)
		}
	}
	if !bytes.Contains(text, []byte("日")) {
		t.Error("ordinary characters are escaped")
	}
}
