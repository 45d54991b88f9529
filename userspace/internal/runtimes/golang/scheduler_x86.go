package golang

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// sliceLoaded returns the address of the one static slice whose start and length code loads, or zero.
func sliceLoaded(code []instruction) (slice uint64) {
	var loaded []uint64
	for _, i := range code {
		if i.Op == x86asm.MOV && i.MemBytes == wordSize && i.static(1) != 0 {
			loaded = append(loaded, i.static(1))
		}
	}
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
