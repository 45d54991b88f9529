package golang

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// sampled is for golang_weigh: the runtime has drawn a block. The operand is its rate, and rcx the block's size.
const sampled = runtimes.FirstOwnRole

// The functions that are probed.
const (
	sampler       = "runtime.profilealloc"
	refiller      = "runtime.(*mcache).refill"
	releaser      = "runtime.(*mcache).releaseAll"
	largeAllocate = "runtime.(*mcache).allocLarge"
)

// samplerSite returns the site that is passed once for each of the runtime's own samples.
func (p program) samplerSite(rate uint64) (runtimes.AllocationSite, bool) {
	at := afterStackCheck(p.code(sampler))
	return runtimes.AllocationSite{Address: at, Role: sampled, Operand: fmt.Sprintf("8@%d(%%rip)", int64(rate-at))}, at != 0
}

// spanSites returns the three places where the runtime adds to its total of allocated bytes.
func (p program) spanSites() ([]runtimes.AllocationSite, error) {
	sites := []runtimes.AllocationSite{
		spanAccounted(p.code(refiller)), spanAccounted(p.code(releaser)),
		{Address: afterStackCheck(p.code(largeAllocate)), Operand: "8@%rbx"},
	}
	if slices.ContainsFunc(sites, func(s runtimes.AllocationSite) bool { return s.Address == 0 }) {
		return nil, errors.New("the allocator of this Go program is not known: it must be of Go 1.19 or later, or import runtime/pprof")
	}
	return sites, nil
}

// afterStackCheck returns an address that a call passes once, with its arguments, even if the stack has to grow.
func afterStackCheck(code []instruction) uint64 {
	const longestCheck = 3
	for i := 0; i < longestCheck && i+1 < len(code); i++ {
		if code[i].Op == x86asm.JBE {
			return code[i+1].address
		}
	}
	return 0
}

// spanAccounted finds where a span's used slots, times their size, are atomically added to a total. Its site is the
// instruction after the product, which is often a nop and so needs no single step.
func spanAccounted(code []instruction) runtimes.AllocationSite {
	const farthest = 4
	for i, product := range code {
		bytes, ok := product.Args[0].(x86asm.Reg)
		if ok && product.Op == x86asm.IMUL && slices.ContainsFunc(code[i+1:min(i+1+farthest, len(code))], func(add instruction) bool {
			return add.Op == x86asm.XADD && add.Args[1] == bytes
		}) {
			return runtimes.AllocationSite{Address: code[i+1].address, Operand: "8@%" + strings.ToLower(bytes.String())}
		}
	}
	return runtimes.AllocationSite{}
}

// comparedWithOne returns the address of the first static word that code loads and compares with 1, or zero.
func comparedWithOne(code []instruction) uint64 {
	loaded := map[x86asm.Arg]uint64{}
	for _, i := range code {
		if i.Op == x86asm.MOV && i.MemBytes == wordSize && i.static(1) != 0 {
			loaded[i.Args[0]] = i.static(1)
		} else if i.Op == x86asm.CMP && i.Args[1] == x86asm.Imm(1) && loaded[i.Args[0]] != 0 {
			return loaded[i.Args[0]]
		}
	}
	return 0
}

// firstShift returns the factor of the first shift to the left, or zero.
func firstShift(code []instruction) uint64 {
	for _, i := range code {
		if count, ok := i.Args[1].(x86asm.Imm); ok && i.Op == x86asm.SHL {
			return 1 << uint8(count)
		}
	}
	return 0
}
