package python

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
)

// In the files of fileOf, an address is an offset. The header is the code, and a name follows it.
const aFunction, aName, dataStart = 16, 176, 184

// limited fails the test once it has been read too often.
type limited struct {
	io.ReaderAt
	t     testing.TB
	reads int
}

func (l *limited) ReadAt(into []byte, offset int64) (int, error) {
	if l.reads--; l.reads < 0 {
		l.t.Fatal("the reads grow faster than the file")
	}
	return l.ReaderAt.ReadAt(into, offset)
}

// fileOf wraps words in the least ELF file.
func fileOf(t testing.TB, words []uint64) *elffile.File {
	size := uint64(8 * len(words))
	image, _ := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Segments [2]elf.Prog64
		Name     [8]byte
	}{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(elf.EM_X86_64), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 2},
		[2]elf.Prog64{
			{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Filesz: dataStart},
			{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_W), Off: dataStart, Vaddr: dataStart, Filesz: size},
		},
		[8]byte{'f'},
	})
	image, _ = binary.Append(image, binary.LittleEndian, slices.Concat(words, make([]uint64, 16)))
	file, err := elffile.Open(&limited{bytes.NewReader(image), t, 8*len(words) + 100}, int64(len(image)))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestTableWithNoEndIsPassedOnce(t *testing.T) {
	if found := findBuiltins(fileOf(t, slices.Repeat([]uint64{aName, aFunction, 1, 0}, 1000))); len(found) > 0 {
		t.Errorf("found %v", found)
	}
}

// Each of these slots leads to the table, and only the last is in a list that a type has.
func TestOwnerIsFoundAmongManySlots(t *testing.T) {
	words := slices.Concat([]uint64{aName, aFunction, 1, 0, 0, 0}, slices.Repeat([]uint64{methodsSlot, dataStart}, 20_000))
	words = append(words, 0, 0, aName, 0, 0, dataStart+8*uint64(len(words)-2))
	if found := findBuiltins(fileOf(t, words)); found[aFunction] != "f.f" {
		t.Errorf("found %v", found)
	}
}
