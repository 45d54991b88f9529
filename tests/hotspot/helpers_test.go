// Package hotspot_test holds Java's stacks against chains that are known, and against the virtual machine's own word.
package hotspot_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// jdk is a JDK under test, with the test programs as its compiler has made them.
type jdk struct {
	home, classes string
}

func newJDK(t *testing.T, javac string) jdk {
	t.Helper()
	testkit.NeedRoot(t)
	resolved, err := filepath.EvalSymlinks(javac)
	if err != nil {
		testkit.Skip(t, "%v", err)
	}
	j := jdk{home: filepath.Dir(filepath.Dir(resolved)), classes: t.TempDir()}
	testkit.Run(t, resolved, "-J-XX:TieredStopAtLevel=1", "-nowarn", "-encoding", "UTF-8", "-d", j.classes,
		"testdata/Allocate.java", "testdata/Chains.java", "testdata/Churn.java", "testdata/Real.java")
	return j
}

func (j jdk) tool(name string) string { return filepath.Join(j.home, "bin", name) }

func (j jdk) command(args ...string) []string {
	return append([]string{j.tool("java"), "-cp", j.classes}, args...)
}

func (j jdk) record(t *testing.T, args ...string) (testkit.Folded, string) {
	t.Helper()
	return testkit.Record(t, slices.Concat([]string{"-F", "997", "--"}, j.command(args...))...)
}

// start returns once the program has written a line.
func (j jdk) start(t *testing.T, args ...string) *os.Process {
	t.Helper()
	// A virtual machine that is killed leaves its files in /tmp.
	command := j.command(append([]string{"-XX:-UsePerfData"}, args...)...)
	cmd := testkit.Command(t, command[0], command[1:]...)
	testkit.StartReady(t, cmd)
	return cmd.Process
}

// calls is a pattern for methods of Chains that follow one another.
func calls(names ...string) string {
	var pattern strings.Builder
	for _, name := range names {
		if name[0] != '$' {
			name = "." + name
		}
		pattern.WriteString(regexp.QuoteMeta(";shop.Chains" + name))
	}
	return pattern.String()
}

// prefixOf matches a chain, or so much of its root end as is known where the rest is inlined.
func prefixOf(names ...string) string {
	if len(names) == 0 {
		return ""
	}
	return "(" + calls(names[0]) + prefixOf(names[1:]...) + ")?"
}

const (
	// launched is a whole native stack, up to where the launcher calls Java.
	launched = `^java;[^;\[]*clone3?;start_thread;([^;\[.]+;)*jni_CallStaticVoidMethod`
	// noMoreJava lets a stack end in frames that are not Java's.
	noMoreJava = `(;[^;.]+|;[^;]+_\[k\])*$`
	// nameless is a frame of Java's that is shown as its address.
	nameless = `;0x[0-9a-f]+(;|$)`
)

var inTurn = launched + calls("main", "run", "turn")
