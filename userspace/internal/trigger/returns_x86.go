package trigger

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/printable"
)

// returnSites returns the places at which to see a function return.
//
// The kernel's return probe replaces the return address, which is fatal to a Go stack that moves and to an exception
// that passes. So a function of Go, C++ or Rust is probed at its own ret instructions.
func (f *probedFile) returnSites(function symbol, weight argument) ([]site, error) {
	if !function.isGo && !strings.HasPrefix(function.name, "_Z") && !strings.HasPrefix(function.name, "_R") {
		s, err := f.entrySite(function, 0, 0)
		s.onReturn, s.weight = true, weight
		return []site{s}, err
	}
	parts := []symbol{function}
	for _, s := range f.symbols() {
		if strings.HasPrefix(s.name, function.name+".cold") && !slices.Contains(parts, s) {
			parts = append(parts, s)
		}
	}
	var sites []site
	for _, part := range parts {
		var decoded uint64
		for _, i := range f.instructions(part, part.size) {
			decoded = i.offset + uint64(i.Len)
			if leaves(i, part.address+decoded, parts) {
				return nil, fmt.Errorf("%s ends in a jump to another function, so not all its returns can be seen", printable.String(function.name))
			}
			if i.Op != x86asm.RET {
				continue
			}
			s, err := f.siteAt(part.address + i.offset)
			if err != nil {
				return nil, err
			}
			s.weight = weight
			sites = append(sites, s)
		}
		if decoded < part.size {
			return nil, fmt.Errorf("%s has an instruction at +%#x that cannot be read", printable.String(part.name), decoded)
		}
	}
	if len(sites) == 0 {
		return nil, fmt.Errorf("%s never returns", printable.String(function.name))
	}
	return sites, nil
}

// leaves reports whether an instruction, which ends at next, is a jump out of a function's parts. One through a
// register is taken for a switch.
func leaves(i instruction, next uint64, parts []symbol) bool {
	if i.Op == x86asm.CALL {
		return false
	}
	switch to := i.Args[0].(type) {
	case x86asm.Rel:
		return !slices.ContainsFunc(parts, func(part symbol) bool { return next+uint64(to)-part.address < part.size })
	case x86asm.Mem:
		return i.Op == x86asm.JMP && to.Base == x86asm.RIP
	}
	return false
}
