package listing

import (
	"strings"
	"testing"
)

func TestALineThatIsCutSaysSo(t *testing.T) {
	most := strings.Repeat("x", maxLineBytes-1)
	for end, want := range map[string]string{"y\r\n": "y", "y   \n": "y", "yz\n": "y…", "yz": "y…", "é\n": "…"} {
		if got := lineText([]byte(most + end)); got != most+want {
			t.Errorf("%q is shown as %q, want %q", end, strings.TrimPrefix(got, most), want)
		}
	}
}
