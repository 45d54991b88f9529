package symbolize

import (
	"debug/elf"
	"encoding/binary"
	"io"
	"maps"

	"github.com/stackweave/stackweave/internal/elffile"
)

// dynamic is what the loader reads, and so is there even in a file with no section headers.
type dynamic struct {
	file *elffile.File
	tags map[elf.DynTag]uint64
}

func readDynamic(file *elffile.File) dynamic {
	return dynamic{file, maps.Collect(file.DynamicEntries())}
}

// table returns size bytes at the address that a tag holds. It is empty if there is no such tag.
func (d dynamic) table(tag elf.DynTag, size uint64) *io.SectionReader {
	address, present := d.tags[tag]
	offset, loaded := d.file.OffsetOf(address)
	if !present || !loaded {
		size = 0
	}
	return io.NewSectionReader(d.file.Reader, int64(offset), int64(min(size, uint64(d.file.Size))))
}

// dynamicTable returns the dynamic symbols, not yet indexed.
func dynamicTable(file *elffile.File) *symbolTable {
	if table := sectionTable(file, elf.SHT_DYNSYM); table != nil {
		return table
	}
	d := readDynamic(file)
	return &symbolTable{records: d.table(elf.DT_SYMTAB, d.symbolCount()*elf.Sym64Size), names: d.table(elf.DT_STRTAB, d.tags[elf.DT_STRSZ])}
}

// symbolCount learns from the hash tables what no tag says.
func (d dynamic) symbolCount() uint64 {
	var plain struct{ Buckets, Symbols uint32 }
	if binary.Read(d.table(elf.DT_HASH, 8), binary.LittleEndian, &plain) == nil {
		return uint64(plain.Symbols)
	}
	// A GNU table ends with the chain of its highest bucket, and a chain with an odd word.
	hash := d.table(elf.DT_GNU_HASH, uint64(d.file.Size))
	var header struct{ Buckets, FirstHashed, BloomWords, BloomShift uint32 }
	if binary.Read(hash, binary.LittleEndian, &header) != nil {
		return 0
	}
	buckets, highest := 16+8*int64(header.BloomWords), uint32(0)
	for _, word := range records(io.NewSectionReader(hash, buckets, 4*int64(header.Buckets)), 4, maxSymbols) {
		highest = max(highest, binary.LittleEndian.Uint32(word))
	}
	if highest >= header.FirstHashed {
		chain := buckets + 4*int64(header.Buckets) + 4*int64(highest-header.FirstHashed)
		for i, word := range records(io.NewSectionReader(hash, chain, hash.Size()), 4, maxSymbols) {
			if word[0]&1 != 0 {
				return uint64(highest) + uint64(i) + 1
			}
		}
	}
	return uint64(header.FirstHashed)
}
