package unwindtables

import (
	"bufio"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

var everyELF = flag.Bool("every-elf", false, "compare every program and library under /usr and /opt with readelf")

func openPath(t testing.TB, path string) *File {
	t.Helper()
	handle, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = handle.Close() })
	info, err := handle.Stat()
	if err != nil {
		t.Fatal(err)
	}
	f, err := Open(handle, info.Size())
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func compile(t testing.TB, f *File) *Table {
	t.Helper()
	table, err := f.Compile()
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// library returns the path of one of the system's libraries.
func library(t testing.TB, name string) string {
	t.Helper()
	path, _ := testkit.Run(t, "gcc", "-print-file-name="+name)
	if !filepath.IsAbs(path) {
		testkit.Skip(t, "%s is not installed", name)
	}
	return strings.TrimSpace(path)
}

func TestAgreesWithReadelf(t *testing.T) {
	for _, name := range []string{"libc.so.6", "libstdc++.so.6", "libcrypto.so.3", "ld-linux-x86-64.so.2"} {
		t.Run(name, func(t *testing.T) {
			if rows := compareWithReadelf(t, library(t, name)); rows < 1000 {
				t.Errorf("only %d rows were compared", rows)
			}
		})
	}
}

// TestEveryELF compares one static program, or with -every-elf all that is installed.
func TestEveryELF(t *testing.T) {
	roots := []string{"/usr", "/opt"}
	if !*everyELF {
		roots = []string{filepath.Dir(testkit.Build(t, "program", "gcc", "-static", "-O2", "testdata/program.c"))}
	}
	files, rows := 0, 0
	for _, root := range roots {
		// What cannot be listed or opened is passed over.
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && hasCode(path) {
				t.Run(path, func(t *testing.T) { files, rows = files+1, rows+compareWithReadelf(t, path) })
			}
			return nil
		})
	}
	if t.Logf("compared %d rows of %d files", rows, files); rows == 0 {
		t.Error("no rows were compared")
	}
}

func hasCode(path string) bool {
	file, err := elf.Open(path)
	return err == nil && file.Close() == nil && file.Class == elf.ELFCLASS64 && file.Machine == elf.EM_X86_64 &&
		slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Flags&elf.PF_X != 0 && p.Filesz > 0 })
}

// readelfRow is a row as readelf prints it: the CFA, and the registers by name.
type readelfRow struct {
	address uint64
	cells   map[string]string
}

// readelfFDE has at least one row.
type readelfFDE struct {
	debug      bool
	start, end uint64
	rows       []readelfRow
}

func readelfFDEs(t *testing.T, path string, visit func(readelfFDE)) {
	cmd := testkit.Command(t, "readelf", "-wFN", path)
	output, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	var current readelfFDE
	var columns []string
	var cie string
	inCIE, initial := false, map[string]map[string]string{}
	finish := func() {
		if len(current.rows) == 0 {
			current.rows = []readelfRow{{current.start, initial[cie]}}
		}
		if current.start < current.end {
			visit(current)
		}
		current = readelfFDE{debug: current.debug}
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		// A register that is held in another is printed as "r5 (rdi)".
		switch words := strings.Fields(strings.ReplaceAll(lines.Text(), " (", "(")); {
		case len(words) < 2:
		case words[0] == "Contents":
			finish()
			current.debug = words[3] != ".eh_frame"
		case len(words) > 3 && words[3] == "CIE":
			finish()
			cie, inCIE = words[0], true
		case len(words) > 5 && words[3] == "FDE":
			finish()
			cie, inCIE = strings.TrimPrefix(words[4], "cie="), false
			_, _ = fmt.Sscanf(words[5], "pc=%x..%x", &current.start, &current.end)
		case words[0] == "LOC":
			columns = words
		case len(words[0]) == 16 && len(words) == len(columns):
			row := readelfRow{cells: map[string]string{}}
			row.address, _ = strconv.ParseUint(words[0], 16, 64)
			for i, word := range words {
				row.cells[columns[i]] = word
			}
			if inCIE {
				initial[cie] = row.cells
			} else {
				current.rows = append(current.rows, row)
			}
		}
	}
	finish()
	// It fails for a file with no frames at all.
	_ = cmd.Wait()
}

// compareWithReadelf checks the first and last byte of each row, in RowAt and in the table, and the gaps.
func compareWithReadelf(t *testing.T, path string) (compared int) {
	f := openPath(t, path)
	table, faults := compile(t, f), 0
	covered := map[uint64]bool{}
	var ends []uint64
	readelfFDEs(t, path, func(d readelfFDE) {
		offset, _ := f.elf.OffsetOf(d.start)
		if _, isCode := f.segmentAt(offset); !isCode || d.start == 0 || overridden(f, d) {
			covered[offset] = true
			return
		}
		covered[offset], ends = true, append(ends, offset+d.end-d.start)
		for i, want := range d.rows {
			end := d.end
			if i+1 < len(d.rows) {
				end = min(end, d.rows[i+1].address)
			}
			if want.address >= end {
				continue
			}
			compared++
			if err := compareRow(f, table, offset+want.address-d.start, offset+end-d.start, want.cells); err != nil {
				if faults++; faults <= 5 {
					t.Errorf("at %#x: %v", want.address, err)
				}
			}
		}
	})
	for _, end := range ends {
		if rule := table.Lookup(end); !covered[end] && rule.Kind != RuleNone && rule.Kind != RuleEnd && f.goTable() == nil {
			t.Fatalf("the gap at offset %#x has the rule %v", end, rule)
		}
	}
	return compared
}

// overridden reports whether an FDE is one of those that are set aside by design.
func overridden(f *File, d readelfFDE) bool {
	first, last := d.rows[0].cells, d.rows[len(d.rows)-1].cells
	if d.start == f.elf.Entry && last["ra"] != "u" || first["CFA"] == "rbp+0" && d.debug || last["ra"] == "c+16432" {
		return true
	}
	if table := f.goTable(); table != nil {
		_, isGo := table.FunctionAt(d.start)
		return isGo || d.debug
	}
	if !d.debug || f.ehFrame() == nil {
		return false
	}
	found, _ := newFrames(f.ehFrame()).locate(d.start)
	return found.covered
}

func compareRow(f *File, table *Table, start, end uint64, want map[string]string) error {
	row, err := f.RowAt(start)
	if err != nil {
		return err
	}
	if row.End < end {
		return fmt.Errorf("the row ends at %#x, want %#x", row.End, end)
	}
	if rule := row.Rule(); table.Lookup(start) != rule || table.Lookup(end-1) != rule {
		return fmt.Errorf("the table has %v to %v, want %v", table.Lookup(start), table.Lookup(end-1), rule)
	}
	if row.Rule().Kind == RuleEnd && want["ra"] == "u" || start == entryOffset(f) {
		return nil
	}
	cfa := "exp"
	if row.CFA.Kind == RegisterPlus {
		cfa = fmt.Sprintf("%s%+d", append(registerNames[:rip:rip], "rip")[row.CFA.Register], row.CFA.Offset)
	}
	if cfa != want["CFA"] {
		return fmt.Errorf("the CFA is %s, want %s", cfa, want["CFA"])
	}
	for register, recipe := range row.Registers {
		name := "ra"
		if register < rip {
			name = registerNames[register]
		}
		got, want := readelfCell(recipe), want[name]
		if got != want && (got != "u" || want != "" && want != "s") {
			return fmt.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	return nil
}

func entryOffset(f *File) uint64 {
	offset, _ := f.elf.OffsetOf(f.elf.Entry)
	return offset
}

func readelfCell(recipe Recipe) string {
	switch recipe.Kind {
	case AtCFA:
		return fmt.Sprintf("c%+d", recipe.Offset)
	case CFAPlus:
		return fmt.Sprintf("v%+d", recipe.Offset)
	case RegisterPlus:
		return fmt.Sprintf("r%d(%s)", recipe.Register, registerNames[recipe.Register&15])
	case AtExpression:
		return "exp"
	case ExpressionValue:
		return "vexp"
	}
	return "u"
}
