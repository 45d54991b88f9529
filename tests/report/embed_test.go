package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestAPageHasSourceOnlyFromTheTreeThatWasNamed(t *testing.T) {
	stackweave := inScratch(t, map[string]string{"outside.c": "work(secret)\n"})
	check(t, os.Mkdir("tree", 0o755), os.Symlink("../outside.c", "tree/link.c"),
		os.WriteFile("tree/inside.c", []byte("work(</script>)\n\n\n\nfar away\n"), 0o600))
	page := func(file string, args ...string) string {
		check(t, os.WriteFile("a.pprof", []byte(oneSample(t, file, nil, 5)), 0o644))
		testkit.Run(t, stackweave, append([]string{"report", "a.pprof", "-o", "a.html"}, args...)...)
		return find(t, content(t, "a.html"), `<script id="data".*`)
	}
	inside, err := filepath.Abs("tree/inside.c")
	check(t, err)
	find(t, page(inside, "--embed-source", "tree"), `"sources":\{"[^"]+/inside.c":\{"1":"work\(\\u003c/script\\u003e\)","2":"","3":"","4":""\}\}`)
	if data := page(inside); strings.Contains(data, "sources") {
		t.Errorf("source that nobody asked for: %s", data)
	}
	tree := filepath.Dir(inside)
	for _, file := range []string{tree + "/../outside.c", tree + "/link.c", "/absent/link.c", "/absent/../outside.c"} {
		if data := page(file, "--embed-source", "tree"); strings.Contains(data, "secret") {
			t.Errorf("%s led out of the tree: %s", file, data)
		}
	}
}
