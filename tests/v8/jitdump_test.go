package v8_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// With the runtime turned off, Node stands for any JIT that writes a jitdump file.
func TestJitdumpGivesNamesAndLines(t *testing.T) {
	n := inPath(t)
	script, _ := filepath.Abs(chains)
	text, _ := os.ReadFile(script)
	before, _, _ := strings.Cut(string(text), "// the hot line")
	t.Setenv("STACKWEAVE_BINARY", testkit.Stackweave(t))
	t.Chdir(t.TempDir()) // where Node writes the file
	var all, hot int64
	for _, s := range n.recordSamples(t, []string{"-F", "997", "--runtimes=none"}, "--perf-prof", "--no-turbo-inlining", script, "unicode") {
		if s.leaf.Function != nil && strings.Contains(s.leaf.Function.Name, "spin ") {
			if all += s.count; s.leaf.Function.Filename == script && int(s.leaf.Line) == strings.Count(before, "\n")+1 {
				hot += s.count
			}
		}
	}
	if all < 200 || hot < all*8/10 {
		t.Errorf("%d of the loop's %d samples are on its line", hot, all)
	}
}
