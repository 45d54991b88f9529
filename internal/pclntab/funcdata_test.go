package pclntab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// Go 1.20 and 1.27 both added fields in the middle of the moduledata.
func TestFieldsOfModuleAreFoundWhereverTheyLie(t *testing.T) {
	program := testkit.BuildGo(t, "go", "lines", "-ldflags=-s -w", linesSource)
	want, _ := testkit.Run(t, program)
	data := readFile(t, program)
	table := mustOpen(t, data)
	names, _ := table.file.AddressOf(table.names.start)
	start := bytes.Index(data, binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, table.address), names))
	if start < 0 {
		t.Fatal("no moduledata")
	}
	for _, word := range []int{10, 30} {
		moved := slices.Clone(data)
		fields := moved[start+8*word : start+8*64]
		copy(fields[8*3:], fields)
		compareLines(t, mustOpen(t, moved), want)
		if err := mustOpen(t, moved).CheckInlineTrees(); err != nil {
			t.Error(err)
		}
	}

	if err := table.CheckInlineTrees(); err != nil {
		t.Fatal(err)
	}
	// Without the right word, no other is taken for it.
	for fields := data[start : start+8*64]; len(fields) > 0; fields = fields[8:] {
		if binary.LittleEndian.Uint64(fields) == table.funcdataBase {
			clear(fields[:8])
		}
	}
	if err := mustOpen(t, data).CheckInlineTrees(); !errors.Is(err, errNoInlineTrees) {
		t.Errorf("got %v, want %v", err, errNoInlineTrees)
	}
}
