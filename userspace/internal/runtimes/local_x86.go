package runtimes

import (
	"debug/elf"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
)

// Access says what the loader leaves at the slot of a thread-local variable. It is enum local_access.
type Access uint8

// The ways in which a linker lets code reach such a variable.
const (
	// byFixedOffset has no slot: a program's own variables are at a known offset from the thread pointer.
	byFixedOffset Access = iota
	// ByOffset is such an offset.
	ByOffset
	// ByModule is a module's number, then an offset in its block: the argument of __tls_get_addr.
	ByModule
	byOwnModule
	byDescriptor
)

var accesses = map[elf.R_X86_64]Access{
	elf.R_X86_64_TPOFF64: ByOffset, elf.R_X86_64_DTPMOD64: ByModule, elf.R_X86_64_TLSDESC: byDescriptor,
}

// ThreadLocal says where a thread-local variable is. It is struct thread_local.
type ThreadLocal struct {
	// Slot is an address that the file states.
	Slot uint32
	// Shift is from where the slot leads, or without one from the thread pointer, to the variable.
	Shift  int32
	Access Access
	IsMusl bool
	_      uint16
}

// FindThreadLocal finds a variable that a file defines and exports.
func FindThreadLocal(file *elffile.File, name string) (local ThreadLocal, found bool) {
	symbol, isExported := file.Exports().Find(name)
	block := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })
	if !isExported || block < 0 || elf.ST_TYPE(symbol.Info) != elf.STT_TLS {
		return local, false
	}
	if isProgram(file) {
		return ThreadLocal{Shift: int32(fromThreadPointer(file.Progs[block], symbol))}, true
	}
	isMusl := slices.ContainsFunc(file.DynamicStrings(elf.DT_NEEDED), func(name string) bool {
		return name == "libc.so" || strings.HasPrefix(name, "libc.musl-")
	})
	for entry := range file.Relocations() {
		how, isThreadLocal := accesses[elf.R_X86_64(elf.R_TYPE64(entry.Info))]
		if !isThreadLocal || entry.Off>>32 != 0 {
			continue
		}
		index := elf.R_SYM64(entry.Info)
		// The loader resolves a name, so this leads to the variable in use even if another file defines that too.
		if file.Exports().IsNamed(index, name) {
			return ThreadLocal{Slot: uint32(entry.Off), Shift: int32(-entry.Addend), Access: how, IsMusl: isMusl}, true
		}
		// A linker that has bound the name itself leaves only a place in the file's own block.
		if index == 0 && !found {
			if how == ByModule {
				how = byOwnModule
			}
			local, found = ThreadLocal{Slot: uint32(entry.Off), Shift: int32(int64(symbol.Value) - entry.Addend), Access: how, IsMusl: isMusl}, true
		}
	}
	return local, found
}

func isProgram(file *elffile.File) bool {
	return file.Type == elf.ET_EXEC ||
		slices.ContainsFunc(file.DynamicValues(elf.DT_FLAGS_1), func(flags uint64) bool { return flags&uint64(elf.DF_1_PIE) != 0 }) ||
		slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) && len(file.DynamicValues(elf.DT_SONAME)) == 0
}

// fromThreadPointer returns the offset of a program's own variable. Its block ends at the thread pointer, but for what
// it takes to align its start.
func fromThreadPointer(block *elf.Prog, symbol elf.Sym64) int64 {
	padding := -(block.Vaddr + block.Memsz) & (max(1, block.Align) - 1)
	return int64(symbol.Value - block.Memsz - padding)
}

// Word reads the variable of the thread that has a thread pointer. It is zero if the thread has no such variable yet.
func (l ThreadLocal) Word(r *Reader, bias, thread uint64) uint64 {
	if base := l.base(r, bias+uint64(l.Slot), thread); base != 0 {
		return r.Word(base + uint64(l.Shift))
	}
	return 0
}

func (l ThreadLocal) base(r *Reader, slot, thread uint64) uint64 {
	switch l.Access {
	case byFixedOffset:
		return thread
	case ByOffset:
		if offset := r.Word(slot); int64(offset) < 0 {
			return thread + offset
		}
		return 0
	case byOwnModule:
		return l.inModule(r, thread, r.Word(slot), 0)
	case byDescriptor:
		if slot = r.Word(slot + 8); int64(slot) < 0 {
			return thread + slot
		}
	}
	return l.inModule(r, thread, r.Word(slot), r.Word(slot+8))
}

// inModule follows the thread's vector of blocks, which says how long it is: before its first entry in glibc, and in
// that entry in musl.
func (l ThreadLocal) inModule(r *Reader, thread, module, offset uint64) uint64 {
	vector := r.Word(thread + 8)
	length, entryBytes := vector-16, uint64(16)
	if l.IsMusl {
		length, entryBytes = vector, 8
	}
	if module == 0 || module > r.Word(length) {
		return 0
	}
	// glibc makes a block when the thread first uses it, and until then has all ones here.
	if block := r.Word(vector + entryBytes*module); int64(block) > 0 {
		return block + offset
	}
	return 0
}
