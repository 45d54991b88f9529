package runtimes

import (
	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Allocator says how to see the allocations of a runtime that has a heap of its own, for the events alloc and heap.
type Allocator struct {
	// Sites are probed in the recorded processes.
	Sites []AllocationSite
	// Read returns the profile that a process keeps of itself, or is nil. It is called every second and at each flush,
	// never twice at once. bias plus a stated address is an address in the process.
	Read func(memory Memory, bias uint64) ([]HeapStack, error)
	// NoHeap is a clause that says why live bytes cannot be known, or is empty if they can.
	NoHeap string
	// Cost is a clause that warns of sites which are hit often, or is empty.
	Cost string
}

// SiteRole is what a hit of a site means.
type SiteRole uint8

// The roles. They are the first of enum site_role in the kernel.
const (
	// Refill stands for Operand bytes that were allocated, of which the stack is a fair sample.
	Refill SiteRole = iota
	// Release frees the block whose address is Operand.
	Release

	// FirstOwnRole and the three after it mean what the runtime's HOOK_WEIGH makes of them. They serve alloc alone.
	FirstOwnRole SiteRole = 128
)

const ownRoles = 4

// AllocationSite is an instruction to probe.
type AllocationSite struct {
	// Address is as the file states it.
	Address uint64
	Role    SiteRole
	// Operand is written as a USDT argument is, such as "8@%rsi", "4@16(%r13)" or "8@$4096". An offset from %rip counts
	// from Address.
	Operand string
}

// HeapStack is what one stack has allocated that is still live, scaled up from the runtime's samples.
type HeapStack struct {
	// Stack holds the leaf first.
	Stack                  []*stack.Location
	LiveBytes, LiveObjects int64
}

// Allocator returns that of the first runtime which finds its own in a file, or nil.
func (l List) Allocator(file *File) (_ *Allocator, err error) {
	defer elffile.Guard(&err)
	for number, r := range l {
		if r == nil || r.Allocator == nil {
			continue
		}
		found, err := r.Allocator(file)
		if err != nil {
			return nil, err
		}
		if found == nil {
			continue
		}
		for i, site := range found.Sites {
			if site.Role >= FirstOwnRole {
				found.Sites[i].Role += SiteRole(number * ownRoles)
			}
		}
		return found, nil
	}
	return nil, nil
}

// WithoutAllocator ends a stack of memory, whose leaf is first, at the function that asked for it.
func (l List) WithoutAllocator(locations []*stack.Location) []*stack.Location {
	for _, r := range l {
		if r != nil && r.WithoutAllocator != nil && len(locations) > 0 {
			locations = r.WithoutAllocator(locations)
		}
	}
	return locations
}
