package runtimes

import (
	"debug/elf"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
)

// ThreadLocal says where a thread-local variable is, as thread_local_word takes it.
type ThreadLocal struct {
	// ModuleSlot is the stated address at which the loader puts a library's number. It is zero in a program.
	ModuleSlot uint32
	// Offset is from the library's block, or in a program from the thread pointer.
	Offset int32
}

// FindThreadLocal finds an exported variable.
func FindThreadLocal(file *elffile.File, name string) (ThreadLocal, bool) {
	symbol, found := file.Exports().Find(name)
	block := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })
	if !found || block < 0 || elf.ST_TYPE(symbol.Info) != elf.STT_TLS {
		return ThreadLocal{}, false
	}
	if slot, isLibrary := file.ModuleSlot(); isLibrary {
		return ThreadLocal{uint32(slot), int32(symbol.Value)}, true
	}
	isProgram := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	return ThreadLocal{Offset: int32(FromThreadPointer(file.Progs[block], symbol))}, isProgram
}

// FromThreadPointer returns the offset of a program's own thread-local variable. Its block ends at the thread pointer,
// but for what it takes to align its start.
func FromThreadPointer(block *elf.Prog, symbol elf.Sym64) int64 {
	padding := -(block.Vaddr + block.Memsz) & (max(1, block.Align) - 1)
	return int64(symbol.Value - block.Memsz - padding)
}

// Word reads the variable of the thread that has a thread pointer.
func (l ThreadLocal) Word(r *Reader, bias, block uint64) uint64 {
	if l.ModuleSlot != 0 {
		block = r.Word(r.Word(block+8) + 16*r.Word(bias+uint64(l.ModuleSlot)))
	}
	return r.Word(block + uint64(l.Offset))
}
