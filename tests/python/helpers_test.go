// Package python_test holds CPython's stacks against chains that are known, and against the interpreter's own word.
package python_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// python is an interpreter under test.
type python struct {
	path         string
	minor        int
	freeThreaded bool
}

func newPython(t *testing.T, path string) python {
	t.Helper()
	testkit.NeedRoot(t)
	out, _ := testkit.Run(t, path, "-c", "import sys; print(sys.version_info.minor, sys.abiflags + '.')")
	minor, flags, _ := strings.Cut(out, " ")
	p := python{path: path, freeThreaded: strings.Contains(flags, "t")}
	p.minor, _ = strconv.Atoi(minor)
	return p
}

// debian is the system's own, whichever comes first in PATH.
func debian(t *testing.T) python {
	t.Helper()
	const path = "/usr/bin/python3"
	if _, err := os.Stat(path); err != nil {
		testkit.Skip(t, "%v", err)
	}
	return newPython(t, path)
}

// calls is a pattern for functions of chains.py that follow one another. Before 3.11 Python names no class.
func (p python) calls(names ...string) string {
	for i, name := range names {
		if p.minor < 11 {
			name = name[strings.LastIndexByte(name, '.')+1:]
		}
		names[i] = fmt.Sprintf(`;%s \(chains\.py\)`, name)
	}
	return strings.Join(names, "")
}

// fromMain is calls after a whole native stack and the script's first two frames.
func (p python) fromMain(names ...string) string {
	return `^[^;]+;_start;[^(]*;Py_BytesMain;[^(]*` + p.calls(append([]string{"<module>", "main"}, names...)...)
}

// record samples a case of chains.py. It goes through a shell, so that nothing is known of the interpreter ahead.
func (p python) record(t *testing.T, flags []string, args ...string) (testkit.Folded, string) {
	t.Helper()
	command := []string{"--", "sh", "-c", `exec "$@"`, "sh", p.path, "-S", "testdata/chains.py"}
	return testkit.Record(t, append(append(append([]string{"-F", "997"}, flags...), command...), args...)...)
}

const (
	// onlyNative lets a stack end in frames that are not Python's.
	onlyNative = `(;[^;(]+)*$`
	// someC is frames that are not Python's, at least one.
	someC = `(;[^;(]+)+`
)
