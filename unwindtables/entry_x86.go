package unwindtables

import (
	"debug/elf"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/x86"
)

// maxEntrySize bounds the start-up code that is found by reading instructions.
const maxEntrySize = 4096

// entryCode is the source of the row for the code that the kernel starts a process in, from start to end.
// That code has no caller, whether it has no CFI or, being written in C, has CFI that claims one.
type entryCode struct{ start, end uint64 }

func (e *entryCode) locate(address uint64) (extent, error) {
	switch {
	case address < e.start:
		return extent{length: e.start - address}, nil
	case address < e.end:
		return extent{covered: true, length: e.end - address, start: e.start, end: e.end}, nil
	}
	return extent{length: ^address}, nil
}

func (e *entryCode) rows(_ uint64, visit func(*Row) bool) error {
	row := endRow()
	row.Start, row.End = e.start, e.end
	visit(&row)
	return nil
}

func (f *File) findEntry() *entryCode {
	entry := f.elf.Entry
	offset, inFile := f.elf.OffsetOf(entry)
	c, isCode := f.codeAt(offset)
	if entry == 0 || !inFile || !isCode {
		return nil
	}
	// Old linkers give a library the start of its text as an entry point, and that is an ordinary function.
	isProgram := f.elf.Type == elf.ET_EXEC || slices.ContainsFunc(f.elf.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if !isProgram && !c.takesInitialStack(offset) {
		return nil
	}
	length := uint64(maxEntrySize)
	if s := f.ehFrame(); s != nil {
		found, err := newFrames(s).locate(entry)
		if err != nil || found.covered && found.start != entry {
			return nil
		}
		if found.covered && found.end != 0 {
			return &entryCode{entry, found.end}
		}
		length = min(length, found.length)
	}
	return &entryCode{entry, entry + c.straightEnd(offset, offset+length) - offset}
}

// takesInitialStack reports whether code begins by reading what the kernel left at rsp, where a function would have
// its return address.
func (c *code) takesInitialStack(offset uint64) bool {
	for range 5 {
		i, ok := c.decode(offset)
		switch {
		case ok && (i.Op == x86asm.POP || i.Op == x86asm.MOV && wholeRegister(i.Args[1]) == rsp):
			return true
		case !ok || i.Op != x86asm.XOR && i.Op != x86asm.MOV && i.Op != x86.EndBranch:
			return false
		}
		offset = i.end()
	}
	return false
}

// straightEnd returns the end of the code that runs on from start. It stops short of any function that the code
// calls, since the last call does not return and its target often comes next.
func (c *code) straightEnd(start, limit uint64) uint64 {
	offset, reach := start, start
	for afterCall := false; offset < limit; {
		i, ok := c.decode(offset)
		if !ok || afterCall && reach <= offset && (i.isPadding() || c.looksLikeEntry(offset)) {
			break
		}
		offset, afterCall = i.end(), i.Op == x86asm.CALL
		target, direct := i.target()
		if direct && afterCall && target >= offset {
			limit = min(limit, target)
		} else if direct && !afterCall && i.Op != x86asm.JMP {
			reach = max(reach, target)
		}
		if endsFlow(i.Op) && reach < offset {
			break
		}
	}
	return min(offset, limit)
}
