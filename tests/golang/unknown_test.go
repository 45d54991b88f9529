package golang_test

import (
	"bytes"
	"debug/elf"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The program stands for one of a later release: its table has another magic number, which its runtime expects.
func TestUnknownReleaseIsNamed(t *testing.T) {
	program := testkit.BuildGo(t, "go", "pure", "testdata/pure/main.go")
	data, err := os.ReadFile(program)
	if err != nil {
		t.Fatal(err)
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	// Only the lowest byte differs, and the runtime compares with it as an immediate of one byte.
	const magic, later, compare = 0xf1, 0xf2, 0x83
	data[file.Section(".gopclntab").Offset] = later
	symbols, _ := file.Symbols()
	check := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "runtime.moduledataverify1" })]
	text := file.Section(".text")
	for code := data[check.Value-text.Addr+text.Offset:][:check.Size]; len(code) > 2; code = code[1:] {
		if code[0] == compare && code[2] == magic {
			code[2] = later
			break
		}
	}
	if err := os.WriteFile(program, data, 0o700); err != nil {
		t.Fatal(err)
	}
	if _, summary := testkit.Record(t, "--", program, "plain"); !strings.Contains(summary, "pure: Go's tables cannot be read") {
		t.Errorf("the summary does not name the program: %s", summary)
	}
}
