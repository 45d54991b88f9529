package elffile

import (
	"debug/elf"
	"encoding/binary"
	"iter"
	"strings"
)

// SymbolsWithin yields the symbols of .symtab, unless they or their names take more than so many bytes. Use it in place
// of Symbols, which copies each name, although any number of symbols can share one long one.
func (f *File) SymbolsWithin(limit uint64) iter.Seq[elf.Symbol] {
	return f.symbolsWithin(elf.SHT_SYMTAB, limit)
}

// DynamicSymbolsWithin is SymbolsWithin for .dynsym.
func (f *File) DynamicSymbolsWithin(limit uint64) iter.Seq[elf.Symbol] {
	return f.symbolsWithin(elf.SHT_DYNSYM, limit)
}

func (f *File) symbolsWithin(kind elf.SectionType, limit uint64) iter.Seq[elf.Symbol] {
	return func(yield func(elf.Symbol) bool) {
		table := f.SectionByType(kind)
		if table == nil || int(table.Link) >= len(f.Sections) || max(table.FileSize, f.Sections[table.Link].FileSize) > limit {
			return
		}
		entries, _ := f.Bytes(table.Offset, table.FileSize)
		data, _ := f.Bytes(f.Sections[table.Link].Offset, f.Sections[table.Link].FileSize)
		// A linker lets names share their ends, but not many times over.
		names, room := string(data), maxExpansion*len(data)
		for le := binary.LittleEndian; len(entries) >= elf.Sym64Size && room > 0; entries = entries[elf.Sym64Size:] {
			name, _, _ := strings.Cut(names[min(int(le.Uint32(entries)), len(names)):], "\x00")
			room -= len(name)
			if !yield(elf.Symbol{
				Name: name, Info: entries[4], Other: entries[5], Section: elf.SectionIndex(le.Uint16(entries[6:])),
				Value: le.Uint64(entries[8:]), Size: le.Uint64(entries[16:]),
			}) {
				return
			}
		}
	}
}
