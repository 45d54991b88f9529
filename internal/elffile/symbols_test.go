package elffile

import (
	"bytes"
	"debug/elf"
	"os"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestSymbolsWithin(t *testing.T) {
	source := testkit.TempFile(t, "main.c", "int main(void) {}")
	image, _ := os.ReadFile(testkit.Build(t, "program", "gcc", "-static", source))
	file, err := Open(bytes.NewReader(image), int64(len(image)))
	if err != nil {
		t.Fatal(err)
	}
	// debug/elf leaves out the first, which is empty.
	want, _ := file.Symbols()
	if got := slices.Collect(file.SymbolsWithin(1 << 20)); len(want) < 1000 || !slices.Equal(got, slices.Concat([]elf.Symbol{{}}, want)) {
		t.Errorf("%d symbols differ from the %d of debug/elf", len(got), len(want))
	}
	for symbol := range file.SymbolsWithin(100) {
		t.Fatalf("%v is from a table over the limit", symbol)
	}

	// Now each name runs on to the end of them all.
	names, total := file.Section(".strtab"), 0
	copy(image[names.Offset:], bytes.Repeat([]byte("x"), int(names.Size)-1))
	for symbol := range file.SymbolsWithin(1 << 20) {
		total += len(symbol.Name)
	}
	if total == 0 || total > (maxExpansion+1)*int(names.Size) {
		t.Errorf("%d bytes of names from a table of %d", total, names.Size)
	}
}
