package trigger

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/internal/x86"
)

// entrySite returns the site at an offset in a function, or for zero the best place at its entry. weight is the number
// of an argument.
func (f *probedFile) entrySite(function symbol, offset uint64, weight int) (site, error) {
	convention := cABI
	if function.isGo {
		convention, offset = goABI, cmp.Or(offset, f.afterStackCheck(function))
	} else if offset == 0 {
		offset = f.afterLandingPad(function)
	}
	// A breakpoint inside an instruction would corrupt the program.
	if offset != 0 && !slices.ContainsFunc(f.instructions(function, offset+1), func(i instruction) bool { return i.offset == offset }) {
		return site{}, fmt.Errorf("no instruction of %s starts at +%#x", printable.String(function.name), offset)
	}
	s, err := f.siteAt(function.address + offset)
	if err == nil {
		s.weight, err = convention.argument(weight)
	}
	return s, err
}

type instruction struct {
	x86asm.Inst
	offset uint64
}

// instructions decodes those that start in the first bytes of a function.
func (f *probedFile) instructions(function symbol, limit uint64) (list []instruction) {
	const longestFunction = 1 << 20
	start, _ := f.elf.OffsetOf(function.address)
	code, _ := f.elf.Bytes(start, min(function.size, limit+x86.MaxLength, longestFunction))
	for offset := uint64(0); offset < min(limit, uint64(len(code))); {
		decoded, ok := x86.Decode(code[offset:])
		if !ok {
			break
		}
		list = append(list, instruction{decoded, offset})
		offset += uint64(decoded.Len)
	}
	return list
}

// afterLandingPad skips an endbr64 that a push follows. The kernel emulates a push, which spares each hit a second trap.
func (f *probedFile) afterLandingPad(function symbol) uint64 {
	const padBytes = 4
	if list := f.instructions(function, padBytes+1); len(list) == 2 && list[0].Op == x86.EndBranch && list[1].Op == x86asm.PUSH {
		return list[1].offset
	}
	return 0
}

// afterStackCheck skips a Go function's comparison with g.stackguard0, which runs again when the stack has grown.
func (f *probedFile) afterStackCheck(function symbol) uint64 {
	const longestCheck = 32
	list := f.instructions(function, longestCheck)
	for i := 1; i < len(list); i++ {
		if guard, ok := list[i-1].Args[1].(x86asm.Mem); ok && guard.Base == x86asm.R14 && list[i].Op == x86asm.JBE {
			return list[i].offset + uint64(list[i].Len)
		}
	}
	return 0
}
