package symbolize

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// buildFull leaves a library with its symbols and DWARF in "full".
const buildFull = "gcc -O2 -g -fPIC -shared library.c -o full"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open opens a file as the profiler does, with the bounds of functions from its call frame information.
func open(t testing.TB, path string, options Options) *File {
	t.Helper()
	descriptor := must(os.Open(path))
	size := must(descriptor.Stat()).Size()
	if tables, err := unwindtables.Open(descriptor, size); err == nil {
		options.FunctionAt = tables.FunctionAt
	}
	file := must(Open(descriptor, size, path, options))
	t.Cleanup(func() {
		file.Close()
		_ = descriptor.Close()
	})
	return file
}

// in runs a shell script in a directory.
func in(t testing.TB, directory, script string) {
	t.Helper()
	testkit.Run(t, "sh", "-ec", `cd "$0"; `+script, directory)
}

// workshop returns a new directory with the test programs' sources, after running a script in it.
func workshop(t testing.TB, script string) string {
	t.Helper()
	directory := t.TempDir()
	for _, source := range must(filepath.Glob("testdata/*.*")) {
		check(t, os.WriteFile(filepath.Join(directory, filepath.Base(source)), must(os.ReadFile(source)), 0o644))
	}
	in(t, directory, script)
	return directory
}

// everyOffset lists the file offsets of all executable bytes.
func everyOffset(file *File) (offsets []uint64) {
	for _, segment := range file.segments {
		for i := range segment.Limit - segment.Start {
			offsets = append(offsets, segment.Offset+i)
		}
	}
	return offsets
}

// symbolsOf reads a file's symbols with the standard library.
func symbolsOf(path string) map[string]elf.Symbol {
	symbols := map[string]elf.Symbol{}
	for _, symbol := range must(must(elf.NewFile(bytes.NewReader(must(os.ReadFile(path))))).Symbols()) {
		symbols[symbol.Name] = symbol
	}
	return symbols
}

func locateAddress(file *File, address uint64) *stack.Location {
	offset, _ := file.binary.OffsetOf(address)
	return file.Locate(offset)
}

// chain is a location as the folded format shows it.
func chain(location *stack.Location) string {
	var names []string
	for i := range location.Depth() {
		names = append(names, location.Name(i))
	}
	slices.Reverse(names)
	return strings.Join(names, ";")
}

// missingMarks returns the chains of a source's "at:" comments that no code on their line has.
func missingMarks(file *File, source string) (missing []string) {
	seen := map[int][]string{}
	for _, location := range file.LocateAll(everyOffset(file)) {
		if len(location.Lines) > 0 && filepath.Base(location.Lines[0].File) == source {
			seen[location.Lines[0].Line] = append(seen[location.Lines[0].Line], chain(location))
		}
	}
	for i, line := range strings.Split(string(must(os.ReadFile(filepath.Join("testdata", source)))), "\n") {
		if _, want, marked := strings.Cut(line, "// at: "); marked && !slices.Contains(seen[i+1], want) {
			missing = append(missing, want+", but: "+strings.Join(slices.Compact(seen[i+1]), " | "))
		}
	}
	return missing
}

func requireMarks(t *testing.T, file *File, source string) {
	t.Helper()
	for _, mark := range missingMarks(file, source) {
		t.Errorf("no code has %s", mark)
	}
}
