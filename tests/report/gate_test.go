package report

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestGate(t *testing.T) {
	stackweave := inScratch(t, map[string]string{
		"old": "shop;main;pay 2000\nshop;main;log 8000\n", "new": "shop;main;pay 3000\nshop;main;log 7000\n",
		"longer": "shop;main;pay 6000\nshop;main;log 24000\n", "spread": "shop;main;pay 2000\nshop;main;pay;a 400\nshop;main;pay;b 400\nshop;main;log 7200\n",
		"few-old": "shop;main;pay 20\nshop;main;log 80\n", "few-new": "shop;main;pay 30\nshop;main;log 70\n",
		"ten-old": "shop;main;log 10\n", "ten-new": "shop;main;pay 10\n", "empty": "",
		"jit-old": "shop;main;0x7f0010 500\nshop;main;shop+0x10 500\n", "jit-new": "shop;main;0x7e0010 500\nshop;main;shop+0x20 500\n",
		"o1": "shop;main;pay 200000000\nshop;main;log 800000000\n", "n1": "shop;main;pay 400000000\nshop;main;log 600000000\n",
		"o2": "shop;main;pay 210000000\nshop;main;log 790000000\n", "n2": "shop;main;pay 410000000\nshop;main;log 590000000\n",
		"o3": "shop;main;pay 190000000\nshop;main;log 810000000\n", "n3": "shop;main;pay 390000000\nshop;main;log 610000000\n",
	})
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"new --base old", 3, `function\n +self +20.0% +30.0% +\+10.0 +\S+ +pay\n\z`},
		{"new --base old --json", 3, `"grown": \[\s+\{\s+"function": "pay"`},
		{"new --base old -o made.svg", 3, `\A\nFAIL`},
		{"spread --base old", 3, `function\n +total +20.0% +28.0% +\+8.0 +\S+ +pay\n\z`},
		{"new --base old --fail-above 10%", 0, "no share grew"},
		{"new --base old --ignore log", 0, "no share grew"},
		{"longer --base old", 0, "no share grew"},
		{"jit-new --base jit-old", 0, "no share grew"},
		{"few-new --base few-old", 0, "within the noise"},
		{"ten-new --base ten-old", 0, "not judged"},
		{"new --base empty", 0, "not judged"},
		// A second of sleep may be one sleep, and is not a thousand million samples.
		{"n1 --base o1 -e off-cpu", 0, "not judged"},
		{"n1 --base o1", 0, "not judged"},
		{"n1 n2 n3 --base o1 --base o2 --base o3 -e off-cpu", 3, `self +20.0% +40.0% .* pay\n\z`},
		{"n1 n2 o3 --base o1 --base o2 --base n3 -e off-cpu", 0, "within the noise"},
		{"new", 1, "give --base"},
		{"new --base old --fail-above 0.05", 1, "such as 5%"},
		{"new --base old --fail-above NaN%", 1, "such as 5%"},
	} {
		if status, text := attempt(t, stackweave, "report --fail-above 5% "+c.args); status != c.status || !regexp.MustCompile(c.want).MatchString(text) {
			t.Errorf("%s: status %d, want %d and %s:\n%s", c.args, status, c.status, c.want, text)
		}
	}
	find(t, content(t, "made.svg"), "pay")
}

func TestGateOnRecordings(t *testing.T) {
	testkit.NeedRoot(t)
	program := mill(t)
	stackweave := inScratch(t, nil)
	for name, times := range map[string]string{"old": "400 100", "same": "400 100", "new": "400 600"} {
		testkit.Run(t, stackweave, append([]string{"record", "-F", "499", "-o", name + ".pb.gz", "--", program}, strings.Fields(times)...)...)
	}
	if status, text := attempt(t, stackweave, "report same.pb.gz --base old.pb.gz --fail-above 15%"); status != 0 {
		t.Errorf("status %d:\n%s", status, text)
	}
	if status, text := attempt(t, stackweave, "report new.pb.gz --base old.pb.gz --fail-above 15%"); status != 3 || !strings.HasSuffix(text, " sift\n") {
		t.Errorf("status %d:\n%s", status, text)
	}
}
