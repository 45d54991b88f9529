package symbolize

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"slices"
	"strings"
)

const (
	relocationSize = 24
	maxRelocations = 4 << 20
	maxSlots       = 256 << 10
	// Stubs take one or two units.
	stubUnit   = 8
	stubSuffix = "@plt"
)

// linkage knows what the loader will put into each slot of the global offset table.
type linkage struct {
	symbols *symbolTable
	slots   map[uint64]slot
	// hasData is set once the far longer table of data relocations has been read too.
	hasData bool
}

// slot holds a dynamic symbol, or the choice of an IFUNC resolver.
type slot struct {
	symbol   uint32
	resolver uint64
}

// stubAt names the PLT stub at address, by the slot that it jumps through.
func (f *File) stubAt(address uint64) (symbol, bool) {
	section := f.sectionAt(address)
	if len(f.binary.Sections) > 0 && (section == nil || !holdsStubs(section)) {
		return symbol{}, false
	}
	unit := address &^ (stubUnit - 1)
	for _, start := range []uint64{unit, unit - stubUnit} {
		through, isStub := f.stubSlot(start)
		if !isStub {
			continue
		}
		end := start + 2*stubUnit
		if _, short := f.stubSlot(start + stubUnit); short || section != nil && end > section.Addr+section.Size {
			end -= stubUnit
		}
		if name := f.slotName(through, section != nil); name != "" && address < end {
			return symbol{name: name + stubSuffix, start: start, end: end}, true
		}
	}
	return symbol{}, false
}

func holdsStubs(section *elf.Section) bool {
	return strings.HasPrefix(section.Name, ".plt") || section.Name == ".iplt"
}

// stubSlot decodes "[endbr64] [mov $index,%r11d] [bnd] jmp *slot(%rip)", which covers bfd, gold, lld and mold.
func (f *File) stubSlot(start uint64) (uint64, bool) {
	offset, loaded := f.binary.OffsetOf(start)
	var stub [2 * stubUnit]byte
	if n, _ := f.binary.Reader.ReadAt(stub[:], int64(offset)); !loaded || n < stubUnit {
		return 0, false
	}
	code := bytes.TrimPrefix(stub[:], []byte{0xf3, 0x0f, 0x1e, 0xfa})
	if bytes.HasPrefix(code, []byte{0x41, 0xbb}) {
		code = code[6:]
	}
	code, jumps := bytes.CutPrefix(bytes.TrimPrefix(code, []byte{0xf2}), []byte{0xff, 0x25})
	if !jumps || len(code) < 4 {
		return 0, false
	}
	next := start + uint64(len(stub)-len(code)+4)
	return next + uint64(int32(binary.LittleEndian.Uint32(code))), true
}

// slotName looks among data relocations only for code known to be a stub: -fno-plt code jumps through them too.
func (f *File) slotName(address uint64, knownStub bool) string {
	l := &f.index.linkage
	if l.slots == nil {
		l.symbols, l.slots = dynamicTable(f.binary), map[uint64]slot{}
		l.add(f.relocations(".rela.plt", elf.DT_JMPREL, elf.DT_PLTRELSZ))
	}
	if _, known := l.slots[address]; !known && knownStub && !l.hasData {
		l.hasData = true
		l.add(f.relocations(".rela.dyn", elf.DT_RELA, elf.DT_RELASZ))
	}
	switch target := l.slots[address]; {
	case target.symbol != 0:
		return l.symbols.alias(target.symbol).name
	case target.resolver != 0:
		resolver, _ := f.symbolAt(target.resolver)
		return withoutVersion(resolver.name)
	}
	return ""
}

func (f *File) relocations(name string, address, size elf.DynTag) *io.SectionReader {
	if section := f.binary.Section(name); section != nil {
		return stored(f.binary, section)
	}
	d := readDynamic(f.binary)
	return d.table(address, d.tags[size])
}

func (l *linkage) add(table *io.SectionReader) {
	for _, record := range records(table, relocationSize, maxRelocations) {
		if len(l.slots) >= maxSlots {
			return
		}
		address, info := binary.LittleEndian.Uint64(record), binary.LittleEndian.Uint64(record[8:])
		switch elf.R_X86_64(elf.R_TYPE64(info)) {
		case elf.R_X86_64_JMP_SLOT, elf.R_X86_64_GLOB_DAT:
			l.slots[address] = slot{symbol: elf.R_SYM64(info)}
		case elf.R_X86_64_IRELATIVE:
			l.slots[address] = slot{resolver: binary.LittleEndian.Uint64(record[16:])}
		}
	}
}

func (f *File) sectionAt(address uint64) *elf.Section {
	i := slices.IndexFunc(f.binary.Sections, func(s *elf.Section) bool {
		return s.Flags&elf.SHF_EXECINSTR != 0 && address-s.Addr < s.Size
	})
	if i < 0 {
		return nil
	}
	return f.binary.Sections[i]
}
