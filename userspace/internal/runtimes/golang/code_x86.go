package golang

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/internal/x86"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// program is a file with Go code. What moves between releases is read off its instructions, which stripping leaves.
type program struct {
	file  *elffile.File
	table *pclntab.Table
}

// openProgram gives no table for a file that holds no Go.
func openProgram(file *runtimes.File) (program, error) {
	// Without sections, telling Go from C takes a search of the whole file.
	if file.ELF.Section(".go.buildinfo") == nil {
		return program{}, nil
	}
	table, err := pclntab.Open(file.ELF)
	return program{file.ELF, table}, err
}

type instruction struct {
	x86asm.Inst
	address uint64
}

// code returns the instructions of a function, or none.
func (p program) code(name string) (code []instruction) {
	f, ok := p.table.Named(name)
	if !ok {
		return nil
	}
	for rest, at := p.table.Code(f), f.Start; len(rest) > 0; {
		decoded, ok := x86.Decode(rest)
		if !ok {
			break
		}
		code = append(code, instruction{decoded, at})
		rest, at = rest[decoded.Len:], at+uint64(decoded.Len)
	}
	return code
}

// static returns the address of an argument that is relative to rip, or zero.
func (i instruction) static(argument int) uint64 {
	if memory, ok := i.Args[argument].(x86asm.Mem); ok && memory.Base == x86asm.RIP {
		return i.address + uint64(i.Len) + uint64(int32(memory.Disp))
	}
	return 0
}

// callee returns the name of the function that an instruction calls, or "".
func (p program) callee(i instruction) string {
	if distance, ok := i.Args[0].(x86asm.Rel); ok && i.Op == x86asm.CALL {
		if f, ok := p.table.FunctionAt(i.address + uint64(i.Len) + uint64(distance)); ok {
			return p.table.Name(f)
		}
	}
	return ""
}

// fieldSet returns the offset of the one field in which a function stores its first argument, or zero.
func fieldSet(code []instruction) (offset int64) {
	for _, i := range code {
		field, ok := i.Args[0].(x86asm.Mem)
		if ok && i.Op == x86asm.MOV && i.Args[1] == x86asm.RAX && field.Base != x86asm.RSP && field.Base != x86asm.RIP && field.Disp > wordSize {
			if offset != 0 && offset != field.Disp {
				return 0
			}
			offset = field.Disp
		}
	}
	return offset
}

// addressesTaken returns the static addresses that code loads into registers, among which are its types.
func addressesTaken(code []instruction) (addresses []uint64) {
	for _, i := range code {
		if i.Op == x86asm.LEA && i.static(1) != 0 {
			addresses = append(addresses, i.static(1))
		}
	}
	return addresses
}

// wordsLoaded returns the addresses of the static words that code reads.
func wordsLoaded(code []instruction) (addresses []uint64) {
	for _, i := range code {
		if i.Op == x86asm.MOV && i.MemBytes == wordSize && i.static(1) != 0 {
			addresses = append(addresses, i.static(1))
		}
	}
	return addresses
}

// sliceLoaded returns the address of the one static slice whose start and length code loads, or zero.
func sliceLoaded(code []instruction) (slice uint64) {
	loaded := wordsLoaded(code)
	for _, address := range loaded {
		if slices.Contains(loaded, address+wordSize) {
			if slice != 0 && slice != address {
				return 0
			}
			slice = address
		}
	}
	return slice
}
