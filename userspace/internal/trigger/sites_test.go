package trigger

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
)

func buildLibrary(t *testing.T, assembly string) (image []byte, file *elffile.File) {
	t.Helper()
	source := filepath.Join(t.TempDir(), "library.s")
	if err := os.WriteFile(source, []byte(assembly), 0o600); err != nil {
		t.Fatal(err)
	}
	image, _ = os.ReadFile(testkit.Build(t, "library.so", "gcc", "-shared", "-nostdlib", source))
	file, err := elffile.Open(bytes.NewReader(image), int64(len(image)))
	if err != nil {
		t.Fatal(err)
	}
	return image, file
}

func TestSymbolsThatShareAHugeName(t *testing.T) {
	const count, length = 2000, 100_000
	var assembly strings.Builder
	for i := range count {
		fmt.Fprintf(&assembly, ".globl f%d\nf%[1]d: ret\n", i)
	}
	fmt.Fprintf(&assembly, ".globl %s\n%[1]s: ret\n", strings.Repeat("x", length))
	image, file := buildLibrary(t, assembly.String())
	isLast := func(s symbol) bool { return s.name == fmt.Sprint("f", count-1) }
	if found := slices.DeleteFunc(allSymbols(file, ""), func(s symbol) bool { return !isLast(s) }); len(found) != 2 {
		t.Fatalf("the two tables give %v", found)
	}

	for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
		table := file.SectionByType(kind)
		huge := bytes.Index(image[file.Sections[table.Link].Offset:], []byte("xxxx"))
		for at := table.Offset; at < table.Offset+table.Size; at += elf.Sym64Size {
			binary.LittleEndian.PutUint32(image[at:], uint32(huge))
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	allSymbols(file, "")
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > count*length/10 {
		t.Errorf("%d bytes made us allocate %d", len(image), after.TotalAlloc-before.TotalAlloc)
	}
}

func TestHugeSectionOfStaticProbesIsRefused(t *testing.T) {
	_, file := buildLibrary(t, ".section .note.stapsdt, \"\", @note\n.skip 17 << 20\n")
	if _, err := staticProbes(file); err == nil || !strings.Contains(err.Error(), "the limit") {
		t.Errorf("got %v", err)
	}
}

func TestGoFunctionByAddressIsProbedAsByName(t *testing.T) {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = self.Close() }()
	file, err := openProbed(self)
	if err != nil {
		t.Fatal(err)
	}
	const name = "strings.Repeat"
	functions, err := file.functionsNamed(name)
	if err != nil {
		t.Fatal(err)
	}
	want, err := (&Event{name: name, weight: 1}).functionSites(file)
	if err != nil || len(want) != 1 || want[0].weight.base != rax {
		t.Fatalf("by name: %+v, %v", want, err)
	}
	got, err := (&Event{name: fmt.Sprintf("%#x", functions[0].address), weight: 1}).functionSites(file)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("by address: %+v, %v; want %+v", got, err, want)
	}
}
