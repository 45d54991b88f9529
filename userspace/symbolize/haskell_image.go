package symbolize

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/hscode"
)

const (
	// Small reads come from a few blocks, each of which overlaps the next by the size of one.
	blockSize, smallRead, keptBlocks = 4 << 10, 1 << 10, 32
	keptCodeBytes                    = 512 << 10
	maxKnownModules                  = 1 << 16
)

// haskellEvidence is what a file's Haskell code says about itself. It is made when code turns up that may be GHC's.
type haskellEvidence struct {
	image *loadedImage
	text  hscode.Range
	code  *hscode.Code
	// provenance is nil, once read, in a file without -finfo-table-map.
	provenance     *hscode.Map
	readProvenance bool
	// linked is what linksHaskell has found, once it has searched.
	linked, searched bool
	// modules remembers the module of each procedure that no symbol names.
	modules map[uint64]haskellName
}

func (f *File) haskellEvidence() *haskellEvidence {
	if f.index.haskell == nil {
		f.index.haskell = &haskellEvidence{modules: map[uint64]haskellName{}}
	}
	e := f.index.haskell
	if e.code != nil {
		return e
	}
	layout := hscode.Layout{Fixed: f.binary.Type == elf.ET_EXEC}
	for _, p := range f.binary.Progs {
		switch {
		case p.Type != elf.PT_LOAD:
		case p.Flags&elf.PF_X != 0:
			layout.Text = hscode.Range{Start: cmp.Or(layout.Text.Start, p.Vaddr), End: p.Vaddr + p.Filesz}
		case p.Flags&elf.PF_W != 0:
			layout.Data = hscode.Range{Start: cmp.Or(layout.Data.Start, p.Vaddr), End: p.Vaddr + p.Filesz}
		}
	}
	if text := f.binary.Section(".text"); text != nil {
		layout.Text = hscode.Range{Start: text.Addr, End: text.Addr + text.Size}
	}
	if e.image == nil {
		e.image = &loadedImage{file: f}
	}
	e.text, e.code = layout.Text, hscode.New(e.image, layout)
	return e
}

// linksHaskell reports whether the file may call or hold GHC's runtime. In any other, what passes for an info table is
// data among assembly.
func (f *File) linksHaskell() bool {
	e := f.haskellEvidence()
	if !e.searched {
		e.searched = true
		e.linked = f.callsHaskell() || !hasSection(f.binary, ".text") || len(f.binary.FindConstants(hscode.Signature)) > 0
	}
	return e.linked
}

// callsHaskell reports whether a dynamic symbol may be one of GHC's runtime, as in any library that GHC has made.
func (f *File) callsHaskell() bool {
	names := bufio.NewReaderSize(dynamicTable(f.binary).names, maxNameSize)
	for range maxSymbols {
		name, err := names.ReadSlice(0)
		if bytes.Contains(name, []byte("stg_")) {
			return true
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return false
		}
	}
	return true
}

func (e *haskellEvidence) provenanceAt(address uint64) (hscode.Provenance, bool) {
	if !e.readProvenance {
		e.readProvenance = true
		e.provenance = hscode.ReadMap(e.image, e.text, e.image.constructors())
	}
	return e.provenance.At(address)
}

// trim keeps only what is small and dear to find again.
func (e *haskellEvidence) trim() {
	if e != nil && e.code != nil {
		if e.image.blocks = [keptBlocks]block{}; e.code.Memory() > keptCodeBytes {
			e.code = nil
		}
		e.provenance.Trim()
	}
}

func (e *haskellEvidence) memory() int {
	if e == nil {
		return 0
	}
	const relocationBytes, moduleBytes = 16, 128
	total := e.provenance.Memory() + relocationBytes*cap(e.image.relocations) + moduleBytes*len(e.modules)
	if e.code != nil {
		total += e.code.Memory()
	}
	return total
}

// loadedImage shows a file as the loader would, at the addresses that it states.
type loadedImage struct {
	file   *File
	blocks [keptBlocks]block
	// relocations are in order of address, and are read when the first is needed.
	relocations []relocation
	symbols     *symbolTable
}

type block struct {
	address uint64
	data    []byte
}

type relocation struct {
	address uint64
	record  uint32
}

func (m *loadedImage) Bytes(address, size uint64) []byte {
	segment := m.segmentAt(address)
	if segment == nil {
		return nil
	}
	read := func(address, size uint64) []byte {
		within := address - segment.Vaddr
		data, _ := m.file.binary.Bytes(segment.Off+within, min(size, segment.Filesz-within))
		return data
	}
	if size > smallRead {
		return read(address, size)
	}
	start := max(address&^(blockSize-1), segment.Vaddr)
	kept := &m.blocks[start/blockSize%keptBlocks]
	if kept.data == nil || kept.address != start {
		*kept = block{start, read(start, blockSize+smallRead)}
	}
	data := kept.data[min(address-start, uint64(len(kept.data))):]
	return data[:min(size, uint64(len(data)))]
}

func (m *loadedImage) segmentAt(address uint64) *elf.Prog {
	for _, p := range m.file.binary.Progs {
		if p.Type == elf.PT_LOAD && address-p.Vaddr < p.Filesz {
			return p
		}
	}
	return nil
}

// Relocated is seldom needed, as most linkers also write a relative address in place.
func (m *loadedImage) Relocated(address uint64) uint64 {
	if m.file.binary.Type != elf.ET_DYN {
		return 0
	}
	table := m.file.relocations(".rela.dyn", elf.DT_RELA, elf.DT_RELASZ)
	if m.symbols == nil {
		m.symbols = dynamicTable(m.file.binary)
		for i, record := range records(table, relocationSize, maxRelocations) {
			m.relocations = append(m.relocations, relocation{binary.LittleEndian.Uint64(record), uint32(i)})
		}
		slices.SortFunc(m.relocations, func(a, b relocation) int { return cmp.Compare(a.address, b.address) })
	}
	i, found := slices.BinarySearchFunc(m.relocations, address, func(r relocation, address uint64) int { return cmp.Compare(r.address, address) })
	if !found {
		return 0
	}
	var record [relocationSize]byte
	var symbol [elf.Sym64Size]byte
	_, _ = table.ReadAt(record[:], int64(m.relocations[i].record)*relocationSize) // zeros are no relocation
	info, addend := binary.LittleEndian.Uint64(record[8:]), binary.LittleEndian.Uint64(record[16:])
	switch elf.R_X86_64(elf.R_TYPE64(info)) {
	case elf.R_X86_64_RELATIVE:
		return addend
	case elf.R_X86_64_64, elf.R_X86_64_GLOB_DAT:
		_, _ = m.symbols.records.ReadAt(symbol[:], int64(elf.R_SYM64(info))*elf.Sym64Size)
		if value := binary.LittleEndian.Uint64(symbol[8:]); value != 0 {
			return value + addend
		}
	}
	return 0
}

// constructors returns the list of functions that run when the file is loaded.
func (m *loadedImage) constructors() hscode.Range {
	if list := m.file.binary.SectionByType(elf.SHT_INIT_ARRAY); list != nil {
		return hscode.Range{Start: list.Addr, End: list.Addr + list.Size}
	}
	tags := readDynamic(m.file.binary).tags
	return hscode.Range{Start: tags[elf.DT_INIT_ARRAY], End: tags[elf.DT_INIT_ARRAY] + tags[elf.DT_INIT_ARRAYSZ]}
}
