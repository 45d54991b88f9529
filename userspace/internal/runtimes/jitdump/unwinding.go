package jitdump

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	// textOffset is where the code lies in the file that is made for it.
	textOffset                      = 256
	maxUnwoundBytes, maxKeptUnwound = 1 << 20, 64
)

// unwound returns the latest code at an address, if that came with unwind information.
func (d *dump) unwound(address uint64) (runtimes.Unwound, bool) {
	for i := len(d.entries) - 1; i >= 0 && d.hasFrames; i-- {
		e := &d.entries[i]
		if address-e.start >= e.size {
			continue
		}
		if e.frames.size == 0 || e.size > maxUnwoundBytes {
			break
		}
		tables, known := d.tables[e.frames]
		if !known {
			if d.tables == nil || len(d.tables) >= maxKeptUnwound {
				d.tables = map[extent]*unwindtables.File{}
			}
			tables = tablesOf(e.size, d.bytes(e.frames))
			d.tables[e.frames] = tables
		}
		return runtimes.Unwound{Start: e.start, End: e.start + e.size, Offset: textOffset, Tables: tables}, tables != nil
	}
	return runtimes.Unwound{}, false
}

// tablesOf makes an ELF file of an .eh_frame, whose addresses count on its following the code at the next multiple of 8.
func tablesOf(codeBytes uint64, frames []byte) *unwindtables.File {
	const headerBytes, segmentBytes, indexAt = 64, 56, 64 + 2*56
	framesAt := textOffset + (codeBytes+7)&^7
	size := framesAt + uint64(len(frames))
	head, _ := binary.Append(nil, le, struct {
		elf.Header64
		Segments [2]elf.Prog64
		// This is an .eh_frame_hdr with an address of four bytes, and no table.
		Encodings [4]byte
		FramesAt  uint32
	}{
		elf.Header64{
			Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), 1},
			Type:  uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64), Version: 1, Phoff: headerBytes, Ehsize: headerBytes, Phentsize: segmentBytes, Phnum: 2,
		},
		[2]elf.Prog64{
			{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Filesz: size, Memsz: size},
			{Type: uint32(elf.PT_GNU_EH_FRAME), Off: indexAt, Vaddr: indexAt, Filesz: 8, Memsz: 8},
		},
		[4]byte{1, 0x03, 0xff, 0xff}, uint32(framesAt),
	})
	image := slices.Concat(head, make([]byte, int(framesAt)-len(head)), frames)
	tables, _ := unwindtables.Open(bytes.NewReader(image), int64(len(image)))
	return tables
}
