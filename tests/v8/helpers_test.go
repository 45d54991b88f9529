// Package v8_test holds the stacks of Node.js against chains that are known, and against V8's own word.
package v8_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/internal/testkit"
)

// node is the path of a Node.js under test.
type node string

func inPath(t *testing.T) node {
	t.Helper()
	testkit.NeedRoot(t)
	return node(testkit.Need(t, "node"))
}

// record goes through a shell, so that nothing is known of the runtime ahead.
func (n node) record(t *testing.T, flags []string, args ...string) (testkit.Folded, string) {
	t.Helper()
	return testkit.Record(t, slices.Concat([]string{"-F", "997"}, flags, []string{"--", "sh", "-c", `exec "$@"`, "sh", string(n)}, args)...)
}

const (
	chains = "testdata/chains.js"
	// someNative is frames that are not JavaScript's, if any. Only those end in a file's name.
	someNative = `(;[^;]*([^;)]|\(\)))*`
	onlyNative = someNative + `$`
)

// calls is a pattern for functions of chains.js that follow one another.
func calls(names ...string) string {
	return ";" + strings.Join(names, ` \(chains\.js\);`) + ` \(chains\.js\)`
}

// fromMain is calls after a whole native stack, Node's loader and the script's first two frames.
func fromMain(names ...string) string {
	return `^[^;]+;_start;.*;node::Start;.*\._compile \(node:internal/modules/cjs/loader\)` + calls(append([]string{"<anonymous>", "main"}, names...)...)
}

var isScript = regexp.MustCompile(` \([^ ]+\)$`)

// sample is a stack's JavaScript frames that have a script, root first.
type sample struct {
	lines        []profile.Line
	count        int64
	process      string
	isCollecting bool
}

func readSamples(t *testing.T, path string) (samples []sample) {
	t.Helper()
	parsed := testkit.ReadPprof(t, path)
	for _, s := range parsed.Sample {
		var lines []profile.Line
		isCollecting := false
		for _, location := range s.Location {
			for _, line := range location.Line {
				isCollecting = isCollecting || strings.HasSuffix(line.Function.Name, "Heap::CollectGarbage")
				if isScript.MatchString(line.Function.Name) {
					lines = append(lines, line)
				}
			}
		}
		slices.Reverse(lines)
		samples = append(samples, sample{lines, s.Value[0], strings.Join(s.Label["process"], ""), isCollecting})
	}
	return samples
}
