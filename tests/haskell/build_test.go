// Package haskell_test drives the command on programs that GHC has built.
package haskell_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// ways holds the flags of each way to build a program.
var ways = map[string][]string{
	"plain":    {},
	"threaded": {"-threaded"},
	"stripped": {"-threaded", "-optl-s"},
	"dynamic":  {"-dynamic", "-threaded"},
	"lines":    {"-g"},
	"prof":     {"-prof", "-fprof-auto-top", "-threaded"},
	"debug":    {"-debug", "-threaded"},
	// These need GHC 9.2.
	"exposed": {"-fexpose-internal-symbols"},
	"ipe":     {"-finfo-table-map", "-optl-s"},
}

// builds is where the current compiler's programs go, which is root or under it.
var root, builds string

func TestMain(m *testing.M) {
	var err error
	if root, err = os.MkdirTemp("", "stackweave-haskell-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	builds = root
	status := m.Run()
	_ = os.RemoveAll(root)
	os.Exit(status)
}

// build compiles a program once for all tests, in a directory of its own. Those that differ only in how they are linked
// share their object files.
func build(t *testing.T, directory, name string, args ...string) string {
	t.Helper()
	directory = filepath.Join(builds, directory)
	program := filepath.Join(directory, name)
	if _, err := os.Stat(program); err != nil {
		if err := os.MkdirAll(directory, 0o700); err != nil {
			t.Fatal(err)
		}
		compiled := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "-threaded" || arg == "-debug" || arg == "-optl-s" })
		objects := filepath.Join(builds, fmt.Sprintf("objects-%x", sha256.Sum256([]byte(strings.Join(compiled, " ")))))
		testkit.Run(t, "ghc", append([]string{"-O", "-rtsopts", "-outputdir", objects, "-o", program}, args...)...)
	}
	return program
}

// chains returns testdata/Chains.hs, built in one of the ways.
func chains(t *testing.T, way string) string {
	t.Helper()
	foreign := filepath.Join(root, "foreign.o")
	if _, err := os.Stat(foreign); err != nil {
		testkit.Run(t, "gcc", "-O2", "-fPIC", "-c", "testdata/foreign.c", "-o", foreign)
	}
	return build(t, way, "chains", append(ways[way], "testdata/Chains.hs", foreign)...)
}

// chain matches the functions of module Main in a row. GHC may split one into a worker, numbered parts and closures.
func chain(functions ...string) (pattern string) {
	for _, function := range functions {
		pattern += `(;Main\.(\$w)?` + function + `\d*(~|\.[^;]+)?)+`
	}
	return pattern
}

// record takes a profile at a rate that gives enough samples of a short run. Flags come before "--" in args.
func record(t *testing.T, args ...string) (profile testkit.Folded, summary string) {
	t.Helper()
	return testkit.Record(t, append([]string{"-F", "999"}, args...)...)
}

// recordBothWalkers also requires that the kernel's walk and Go's give the same frames.
func recordBothWalkers(t *testing.T, args ...string) testkit.Folded {
	t.Helper()
	t.Setenv("STACKWEAVE_COMPARE_WALKERS", "1")
	profile, summary := record(t, args...)
	differ, compared := testkit.WalkersDiffer(t, summary)
	// Another thread can collect between the kernel's walk and its copy.
	if compared < 100 || differ*100 > compared {
		t.Error(summary)
	}
	t.Log(strings.TrimSpace(summary))
	return profile
}

func ghcVersion(t *testing.T) string {
	t.Helper()
	text, _ := testkit.Run(t, "ghc", "--numeric-version")
	return strings.TrimSpace(text)
}

func ghcIsAtLeast(t *testing.T, major, minor int) bool {
	t.Helper()
	text := ghcVersion(t)
	var a, b int
	if _, err := fmt.Sscanf(text, "%d.%d", &a, &b); err != nil {
		t.Fatal(text, err)
	}
	return a > major || a == major && b >= minor
}
