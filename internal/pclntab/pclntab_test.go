package pclntab

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
)

const linesSource = "testdata/lines/main.go"

func openBytes(data []byte) (*Table, error) {
	file, err := elffile.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return Open(file)
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func mustOpen(t testing.TB, data []byte) *Table {
	t.Helper()
	table, err := openBytes(data)
	if table == nil {
		t.Fatalf("no table: %v", err)
	}
	return table
}

func named(t testing.TB, table *Table, name string) Function {
	t.Helper()
	for f := range table.Functions() {
		if table.reader.text(table.names, f.name) == name {
			return f
		}
	}
	t.Fatalf("no function %s", name)
	return Function{}
}

func withoutSectionHeaders(data []byte) []byte {
	data = slices.Clone(data)
	clear(data[40:48])
	clear(data[60:64])
	return data
}

func TestLinesEqualTheRuntimes(t *testing.T) {
	const external = "-ldflags=-s -w -linkmode=external"
	for name, flags := range map[string][]string{
		"stripped":     {"-ldflags=-s -w"},
		"external PIE": {"-buildmode=pie", external},
		"lld PIE":      {"-buildmode=pie", external + " '-extldflags=-fuse-ld=lld -B/usr/lib/llvm-16/bin'"},
	} {
		for _, release := range testkit.GoReleases {
			t.Run(release+" "+name, func(t *testing.T) {
				program := testkit.BuildGo(t, release, "lines", append(flags, linesSource)...)
				want, _ := testkit.Run(t, program)
				data := readFile(t, program)
				compareLines(t, mustOpen(t, data), want)
				compareLines(t, mustOpen(t, withoutSectionHeaders(data)), want)
			})
		}
	}
}

func compareLines(t *testing.T, table *Table, want string) {
	t.Helper()
	base, typeArguments := named(t, table, "main.main").Start, regexp.MustCompile(`\[.*\]`)
	inlined := 0
	for line := range strings.Lines(want) {
		var distance uint64
		if _, err := fmt.Sscan(line, &distance); err != nil {
			t.Fatal(err)
		}
		f, ok := table.FunctionAt(base - distance)
		if !ok {
			t.Fatalf("no function for %s", line)
		}
		lines := table.Lines(f, base-distance)
		inlined += len(lines) - 1
		got := fmt.Sprintf("%d\t%d\t%s\t%d\t%s\n", distance, base-f.Start, lines[0].File, lines[0].Line, lines[0].Function)
		if typeArguments.ReplaceAllString(got, "") != typeArguments.ReplaceAllString(line, "") {
			t.Fatalf("got %swant %s", got, line)
		}
	}
	if inlined < 1000 {
		t.Errorf("only %d inlined calls", inlined)
	}
	if _, ok := table.FunctionAt(table.textEnd); ok {
		t.Error("the code after the last Go function has a Go name")
	}
}

func TestStackSwitches(t *testing.T) {
	for _, release := range testkit.GoReleases {
		table := mustOpen(t, readFile(t, testkit.BuildGo(t, release, "lines", "-ldflags=-s -w", linesSource)))
		systemstack := ByBP
		if !table.hasStartLines {
			systemstack = Systemstack
		}
		for name, want := range map[string]Step{
			"goexit": First, "mstart": First, "rt0_go": First, "mcall": First, "clone": First,
			"systemstack": systemstack, "nanotime1": ByBP, "morestack": Morestack,
			"asmcgocall": Cgocall, "asyncPreempt": Injected, "sigpanic": Injected, "cgoSigtramp": Signal, "sigtramp": BySP,
		} {
			spans := table.AppendSpans(nil, named(t, table, "runtime."+name))
			if !slices.ContainsFunc(spans, func(s Span) bool { return s.Step == want }) {
				t.Errorf("%s: %s has no step %d: %+v", release, name, want, spans)
			}
		}
	}
}

func TestFileWithoutGo(t *testing.T) {
	data := readFile(t, testkit.Need(t, "sh"))
	for _, data := range [][]byte{data, withoutSectionHeaders(data)} {
		if table, err := openBytes(data); table != nil || err != nil {
			t.Errorf("got %v, %v", table, err)
		}
	}
}

// FuzzTable damages a real program. Each eight bytes of input choose a part, a place in it and four new bytes.
func FuzzTable(f *testing.F) {
	data := readFile(f, testkit.BuildGo(f, testkit.GoReleases[0], "lines", "-ldflags=-s -w", linesSource))
	whole := mustOpen(f, data)
	header := region{whole.names.start - 128, 256}
	parts := []region{header, {0, 1024}, whole.units, whole.values, whole.functions, {whole.functions.start, 8 * uint64(whole.count)}}
	parts = append(append(parts, sections(whole.file, ".go.module")...), segments(whole.file, elf.PF_X)...)
	for part := range parts {
		f.Add([]byte{byte(part), 136, 0, 0, 0xff, 0xff, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, edits []byte) {
		damaged := slices.Clone(data)
		for ; len(edits) >= 8; edits = edits[8:] {
			part := parts[int(edits[0])%len(parts)]
			place := uint64(edits[1]) | uint64(edits[2])<<8 | uint64(edits[3])<<16
			copy(damaged[part.start+place%part.size:], edits[4:8])
		}
		table, _ := openBytes(damaged)
		if table == nil {
			return
		}
		var spans []Span
		var end uint64
		for function := range table.Functions() {
			spans = table.AppendSpans(spans[:0], function)
			for _, span := range spans {
				if span.Start < max(end, function.Start) || span.End <= span.Start || span.End > function.End {
					t.Fatalf("span %+v after %#x in %+v", span, end, function)
				}
				end = span.End
			}
			if found, ok := table.FunctionAt(function.Start/2 + function.End/2); ok {
				table.Lines(found, function.Start/2+function.End/2)
			}
		}
	})
}
