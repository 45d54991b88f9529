package elffile

import (
	"debug/elf"
	"encoding/binary"
	"iter"
)

const (
	// maxHashChain is far above the few symbols that a linker puts in one bucket.
	maxHashChain        = 1 << 10
	maxRelocationBytes  = 256 << 20
	relocationBytes     = 24
	relocationsInPiece  = 4096
	gnuHashHeaderBytes  = 16
	plainHashHeaderSize = 8
)

// Loaded returns the bytes that the file has at a stated address, or nil.
func (f *File) Loaded(address, size uint64) []byte {
	offset, loaded := f.OffsetOf(address)
	if !loaded {
		return nil
	}
	data, err := f.Bytes(offset, size)
	if err != nil {
		return nil
	}
	return data
}

// Exports finds dynamic symbols as the loader does, in a few reads each.
type Exports struct {
	file                       *File
	symbols, names, gnu, plain uint64
}

// Exports reads where the tables are. A file that has none exports nothing.
func (f *File) Exports() *Exports {
	f.findExports.Do(func() {
		e := &Exports{file: f}
		tags := map[elf.DynTag]*uint64{elf.DT_SYMTAB: &e.symbols, elf.DT_STRTAB: &e.names, elf.DT_GNU_HASH: &e.gnu, elf.DT_HASH: &e.plain}
		for tag, value := range f.DynamicEntries() {
			if into := tags[tag]; into != nil {
				*into = value
			}
		}
		f.exports = e
	})
	return f.exports
}

func (e *Exports) half(address uint64) uint32 {
	if data := e.file.Loaded(address, 4); data != nil {
		return binary.LittleEndian.Uint32(data)
	}
	return 0
}

// Find returns the symbol that the file defines under a name.
func (e *Exports) Find(name string) (elf.Sym64, bool) {
	switch {
	case e.gnu != 0:
		return e.findByGNUHash(name)
	case e.plain != 0:
		return e.findByPlainHash(name)
	}
	return elf.Sym64{}, false
}

func (e *Exports) findByGNUHash(name string) (elf.Sym64, bool) {
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	var header struct{ Buckets, FirstHashed, BloomWords uint32 }
	if _, err := binary.Decode(e.file.Loaded(e.gnu, gnuHashHeaderBytes), binary.LittleEndian, &header); err != nil || header.Buckets == 0 {
		return elf.Sym64{}, false
	}
	buckets := e.gnu + gnuHashHeaderBytes + 8*uint64(header.BloomWords)
	index := e.half(buckets + 4*uint64(hash%header.Buckets))
	for turn := 0; turn < maxHashChain && index != 0 && index >= header.FirstHashed; turn, index = turn+1, index+1 {
		// An entry is its symbol's hash, but for the lowest bit, which ends the chain.
		entry := e.half(buckets + 4*uint64(header.Buckets) + 4*uint64(index-header.FirstHashed))
		if entry|1 == hash|1 {
			if symbol, ok := e.named(index, name); ok {
				return symbol, true
			}
		}
		if entry&1 != 0 {
			break
		}
	}
	return elf.Sym64{}, false
}

func (e *Exports) findByPlainHash(name string) (elf.Sym64, bool) {
	var hash uint32
	for _, c := range []byte(name) {
		hash = hash<<4 + uint32(c)
		hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
	}
	buckets, table := e.half(e.plain), e.plain+plainHashHeaderSize
	if buckets == 0 {
		return elf.Sym64{}, false
	}
	index := e.half(table + 4*uint64(hash%buckets))
	for turn := 0; turn < maxHashChain && index != 0; turn++ {
		if symbol, ok := e.named(index, name); ok {
			return symbol, true
		}
		index = e.half(table + 4*uint64(buckets) + 4*uint64(index))
	}
	return elf.Sym64{}, false
}

func (e *Exports) defined(index uint32) (symbol elf.Sym64, ok bool) {
	_, err := binary.Decode(e.file.Loaded(e.symbols+elf.Sym64Size*uint64(index), elf.Sym64Size), binary.LittleEndian, &symbol)
	return symbol, err == nil && elf.SectionIndex(symbol.Shndx) != elf.SHN_UNDEF
}

// IsNamed reports whether the symbol with an index is one that the file defines under a name.
func (e *Exports) IsNamed(index uint32, name string) bool {
	_, is := e.named(index, name)
	return is
}

func (e *Exports) named(index uint32, name string) (elf.Sym64, bool) {
	symbol, ok := e.defined(index)
	if !ok || string(e.file.Loaded(e.names+uint64(symbol.Name), uint64(len(name))+1)) != name+"\x00" {
		return elf.Sym64{}, false
	}
	return symbol, true
}

// Relocated is Loaded with the pointers into the file itself filled in, as if it were loaded where it says.
func (f *File) Relocated(address, size uint64) []byte {
	data := f.Loaded(address, size)
	if len(data) < 8 {
		return data
	}
	for entry := range f.relocations() {
		if place := entry.Off - address; place <= uint64(len(data))-8 {
			if base, ok := f.relocationBase(entry.Info); ok {
				binary.LittleEndian.PutUint64(data[place:], base+uint64(entry.Addend))
			}
		}
	}
	return data
}

// Relocations yields all that the loader applies, those of the PLT too.
func (f *File) Relocations() iter.Seq[elf.Rela64] {
	return func(yield func(elf.Rela64) bool) {
		for _, table := range []iter.Seq[elf.Rela64]{f.relocations(), f.relocationsAt(elf.DT_JMPREL, elf.DT_PLTRELSZ)} {
			for entry := range table {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

func (f *File) relocations() iter.Seq[elf.Rela64] { return f.relocationsAt(elf.DT_RELA, elf.DT_RELASZ) }

func (f *File) relocationsAt(address, size elf.DynTag) iter.Seq[elf.Rela64] {
	return func(yield func(elf.Rela64) bool) {
		table, tableSize := f.DynamicValues(address), f.DynamicValues(size)
		if len(table) == 0 || len(tableSize) == 0 {
			return
		}
		const piece = relocationsInPiece * relocationBytes
		word := binary.LittleEndian.Uint64
		for at, end := uint64(0), min(tableSize[0], maxRelocationBytes); at < end; at += piece {
			entries := f.Loaded(table[0]+at, min(piece, end-at))
			if entries == nil {
				return
			}
			for ; len(entries) >= relocationBytes; entries = entries[relocationBytes:] {
				if !yield(elf.Rela64{Off: word(entries), Info: word(entries[8:]), Addend: int64(word(entries[16:]))}) {
					return
				}
			}
		}
	}
}

func (f *File) relocationBase(info uint64) (uint64, bool) {
	if kind := elf.R_X86_64(elf.R_TYPE64(info)); kind != elf.R_X86_64_64 {
		return 0, kind == elf.R_X86_64_RELATIVE
	}
	symbol, ok := f.Exports().defined(elf.R_SYM64(info))
	return symbol.Value, ok
}
