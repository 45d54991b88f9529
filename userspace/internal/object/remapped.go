package object

import (
	"bytes"
	"debug/elf"
	"io"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const pageSize = 4096

// Remapped recognises code of this file that a program has moved to other memory at the same addresses, as some do
// to get huge pages. Given such a mapping and any true mapping of the file, it returns the file offset of the
// former's start. Equal bytes in memory and in the file are the proof.
func (f *File) Remapped(moved, neighbour *proc.Mapping, memory io.ReaderAt) (offset uint64, ok bool) {
	for _, held := range f.ELF.Progs {
		// Two segments can share a page of the file, so more than one may fit.
		if held.Type != elf.PT_LOAD || neighbour.Offset < held.Off&^(pageSize-1) || neighbour.Offset >= held.Off+held.Filesz {
			continue
		}
		bias := neighbour.Start - neighbour.Offset + held.Off - held.Vaddr
		for _, code := range f.ELF.Progs {
			start, end := max(moved.Start, code.Vaddr+bias), min(moved.End, code.Vaddr+bias+code.Filesz)
			shift := code.Off - code.Vaddr - bias
			if code.Type == elf.PT_LOAD && code.Flags&elf.PF_X != 0 && start < end && f.matches(start+shift, memory, start, min(end-start, pageSize)) {
				return moved.Start + shift, true
			}
		}
	}
	return 0, false
}

func (f *File) matches(offset uint64, memory io.ReaderAt, address, size uint64) bool {
	stored, err := f.ELF.Bytes(offset, size)
	loaded := make([]byte, size)
	n, _ := memory.ReadAt(loaded, int64(address))
	return err == nil && bytes.Equal(stored, loaded[:n])
}
