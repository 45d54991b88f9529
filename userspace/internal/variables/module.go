package variables

import (
	"debug/dwarf"
	"debug/elf"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
)

// Module keeps what has been learnt from one file's DWARF, for any number of processes. Its addresses are those
// that the DWARF states. It borrows its reader and files, and like the reader is not safe for concurrent use.
type Module struct {
	dwarf *debuginfo.Reader
	// binary is the file that is loaded, and described the one with the DWARF, which may be the same.
	binary, described *elffile.File

	// These only grow, and hold nothing that depends on a process.
	places    map[uint64]*place
	functions map[debuginfo.Key]*function
	types     map[debuginfo.Key]*dataType
	units     map[debuginfo.Key]*unit
	// symbols is nil until it is needed.
	symbols map[string][]elf.Symbol
}

// NewModule returns a Module, which has read nothing yet. Debug is the separate debug file, or nil.
func NewModule(reader *debuginfo.Reader, binary, debug *elffile.File) *Module {
	if debug == nil {
		debug = binary
	}
	return &Module{
		dwarf: reader, binary: binary, described: debug,
		places: map[uint64]*place{}, functions: map[debuginfo.Key]*function{},
		types: map[debuginfo.Key]*dataType{}, units: map[debuginfo.Key]*unit{},
	}
}

func (m *Module) symbolsNamed(name string) []elf.Symbol {
	if m.symbols == nil {
		m.symbols = map[string][]elf.Symbol{}
		const maxTableSize = 256 << 20
		for symbol := range m.described.SymbolsWithin(maxTableSize) {
			if own, _, _ := strings.Cut(symbol.Name, "@"); symbol.Section != elf.SHN_UNDEF {
				m.symbols[own] = append(m.symbols[own], symbol)
			}
		}
	}
	return m.symbols[name]
}

// isProgram is false for a library.
func (m *Module) isProgram() bool {
	flags := m.binary.DynamicValues(elf.DT_FLAGS_1)
	return m.binary.Type == elf.ET_EXEC || len(flags) > 0 && elf.DynFlag1(flags[0])&elf.DF_1_PIE != 0
}

// threadLocal returns how far below the thread pointer one of a program's thread-local variables is.
// Where a library's are, only the dynamic loader knows.
func (m *Module) threadLocal(offset uint64) (uint64, bool) {
	for _, p := range m.binary.Progs {
		if p.Type == elf.PT_TLS && m.isProgram() {
			if offset >= p.Memsz {
				offset -= p.Vaddr // in split DWARF, GCC gives an address
			}
			return p.Memsz + (-(p.Vaddr + p.Memsz))&(max(p.Align, 1)-1) - offset, offset < p.Memsz
		}
	}
	return 0, false
}

// sourceName bounds the name of a variable or a member, which every value repeats.
func sourceName(e debuginfo.Entry) string {
	const maxName = 256
	name := e.Inherited(dwarf.AttrName).Text()
	return name[:min(len(name), maxName)]
}

func flag(e debuginfo.Entry, name dwarf.Attr) bool { return e.Inherited(name).Number != 0 }

// either returns an attribute that has a standard name and an older one.
func either(e debuginfo.Entry, name, older dwarf.Attr) debuginfo.Value {
	if v := e.Value(name); v.Present() {
		return v
	}
	return e.Value(older)
}

// symbolName is the name by which the linker knows a function or variable.
func symbolName(e debuginfo.Entry) string {
	const attrMIPSLinkageName dwarf.Attr = 0x2007
	for _, name := range [...]dwarf.Attr{dwarf.AttrLinkageName, attrMIPSLinkageName} {
		if text := e.Inherited(name).Text(); text != "" {
			return text
		}
	}
	return e.Inherited(dwarf.AttrName).Text()
}
