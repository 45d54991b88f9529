package otel

import (
	"debug/elf"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

var accesses = map[elf.R_X86_64]access{
	elf.R_X86_64_TPOFF64: byOffset, elf.R_X86_64_DTPMOD64: byModule, elf.R_X86_64_TLSDESC: byDescriptor,
}

// locate says how to reach a thread-local variable that a file defines.
func locate(file *elffile.File, symbol elf.Sym64) (d description, found bool) {
	block := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })
	if block < 0 {
		return d, false
	}
	if isProgram(file) {
		return description{Access: fixed, Shift: runtimes.FromThreadPointer(file.Progs[block], symbol)}, true
	}
	isMusl := slices.ContainsFunc(file.DynamicStrings(elf.DT_NEEDED), func(name string) bool {
		return name == "libc.so" || strings.HasPrefix(name, "libc.musl-")
	})
	for entry := range file.Relocations() {
		how, isThreadLocal := accesses[elf.R_X86_64(elf.R_TYPE64(entry.Info))]
		if !isThreadLocal {
			continue
		}
		index := elf.R_SYM64(entry.Info)
		// The loader resolves a name, so this leads to the variable in use even if another file defines that too.
		if file.Exports().IsNamed(index, variable) {
			return description{Slot: entry.Off, Shift: -entry.Addend, Access: how, IsMusl: isMusl}, true
		}
		// A linker that has bound the name itself leaves only a place in the file's own block.
		if index == 0 && !found {
			if how == byModule {
				how = byOwnModule
			}
			d, found = description{Slot: entry.Off, Shift: int64(symbol.Value) - entry.Addend, Access: how, IsMusl: isMusl}, true
		}
	}
	return d, found
}

func isProgram(file *elffile.File) bool {
	return file.Type == elf.ET_EXEC ||
		slices.ContainsFunc(file.DynamicValues(elf.DT_FLAGS_1), func(flags uint64) bool { return flags&uint64(elf.DF_1_PIE) != 0 }) ||
		slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) && len(file.DynamicValues(elf.DT_SONAME)) == 0
}
