package testkit

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const changeSize = 3

// DamageDWARF returns a copy of an ELF file with changes to its DWARF. Each is two bytes of place and one of value, so
// that all of a fuzzer's input lands where it matters.
func DamageDWARF(t testing.TB, file, changes []byte) []byte {
	t.Helper()
	parsed, err := elf.NewFile(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	start, end := uint64(len(file)), uint64(0)
	for _, section := range parsed.Sections {
		if strings.HasPrefix(section.Name, ".debug_") {
			start, end = min(start, section.Offset), max(end, section.Offset+section.FileSize)
		}
	}
	file = slices.Clone(file)
	for ; len(changes) >= changeSize; changes = changes[changeSize:] {
		file[start+uint64(binary.LittleEndian.Uint16(changes))%(end-start)] = changes[2]
	}
	return file
}

// SomeDamage returns seeds for DamageDWARF, the same each time. The first changes nothing.
func SomeDamage(count int) [][]byte {
	random, seeds := rand.NewChaCha8([32]byte{}), make([][]byte, count)
	for i := range seeds {
		seeds[i] = make([]byte, i%10*changeSize)
		_, _ = random.Read(seeds[i])
	}
	return seeds
}
