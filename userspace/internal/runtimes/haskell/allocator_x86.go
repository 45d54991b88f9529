package haskell

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The roles of sites, as in bpf/runtime/haskell/allocations.h.
const (
	// toScheduler is where a failed heap check leaves Haskell. Its operand is the words that the capability has allocated.
	toScheduler = runtimes.FirstOwnRole + iota
	// largeObject is where one is allocated outside the nursery. Its operand is its words.
	largeObject
)

// The runtime's code, which is found by its bytes so that a stripped program will do.
const (
	// The exit of stg_gc_noregs: mov %rax,rRet(%r13); mov %r13,%rbx; jmp stg_returnToSched.
	leaving = "\x49\x89\x85\x90\x03\x00\x00\x4c\x89\xeb\xe9"
	// It is followed by sub rHpAlloc(%r13),%r12; cmpq $0,rHpLim(%r13).
	heapCheckFailed = "\x4d\x2b\xa5\x88\x03\x00\x00\x49\x83\xbd\x58\x03\x00\x00\x00"
	// Further on it counts a full block: shr $3,%rbx; mov total_allocated(%r13),%rax.
	counting = "\x48\xc1\xeb\x03\x49\x8b\x85"
	// allocateMightFail begins with cmp $408,%rsi; ja, to a movabs of the most words that an object can have.
	isLarge, mostWords = "\x48\x81\xfe\x98\x01\x00\x00\x0f\x87", "\x00\xfe\xff\xff\xff\xff\xff\x1f"

	displacementBytes, movabsOpcodeBytes, longestPadding = 4, 2, 16
	// longestPattern also bounds the way from a failed heap check to its counting.
	longestPattern, maxMatches, maxSearched = 512, 8, 1 << 30
)

const noHeap = "GHC's collector moves objects and keeps no word of who made them: record alloc, or run the program with +RTS -hT"

func findAllocator(file *runtimes.File) (*runtimes.Allocator, error) {
	found := &runtimes.Allocator{NoHeap: noHeap}
	if !holdsRuntime(file.ELF) {
		// A program that loads the runtime has no sites. It answers so that heap is refused before it starts.
		if slices.ContainsFunc(file.ELF.DynamicStrings(elf.DT_NEEDED), func(name string) bool { return strings.HasPrefix(name, "libHSrts") }) {
			return found, nil
		}
		return nil, nil
	}
	var large []runtimes.AllocationSite
	searchText(file.ELF, map[string]func(address uint64, rest []byte){
		leaving: func(address uint64, rest []byte) {
			if len(found.Sites) > maxMatches {
				return
			}
			between, rest, _ := bytes.Cut(rest, []byte(heapCheckFailed))
			if _, total, _ := bytes.Cut(rest, []byte(counting)); len(between) <= displacementBytes+longestPadding && len(total) >= displacementBytes {
				found.Sites = append(found.Sites, runtimes.AllocationSite{
					Address: address - 1, Role: toScheduler, Operand: fmt.Sprintf("8@%d(%%r13)", binary.LittleEndian.Uint32(total)),
				})
			}
		},
		isLarge: func(address uint64, rest []byte) {
			if len(rest) < displacementBytes || len(large) > maxMatches {
				return
			}
			target := address + displacementBytes + uint64(int32(binary.LittleEndian.Uint32(rest)))
			if string(file.ELF.Loaded(target+movabsOpcodeBytes, word)) == mostWords {
				large = append(large, runtimes.AllocationSite{Address: target, Role: largeObject, Operand: "8@%rsi"})
			}
		},
	})
	if len(found.Sites) != 1 || len(large) == 0 || len(large) > maxMatches {
		return nil, errors.New("the allocator of this build of GHC's runtime is not known: those of 9.0 to 9.10 are, unless linked with -debug")
	}
	found.Sites = append(found.Sites, large...)
	return found, nil
}

// searchText tells of each match of some patterns: the address of its end, and some of what follows.
func searchText(file *elffile.File, patterns map[string]func(address uint64, rest []byte)) {
	const searchPiece = 256 << 10
	text, buffer := file.Section(".text"), make([]byte, searchPiece+2*longestPattern)
	for start := uint64(0); start < min(text.FileSize, maxSearched); start += searchPiece {
		n, _ := file.Reader.ReadAt(buffer[:min(uint64(len(buffer)), text.FileSize-start)], int64(text.Offset+start))
		for pattern, tell := range patterns {
			for end := 0; ; {
				next := bytes.Index(buffer[end:n], []byte(pattern))
				if next < 0 || end+next >= searchPiece {
					break
				}
				end += next + len(pattern)
				tell(text.Addr+start+uint64(end), buffer[end:min(n, end+longestPattern)])
			}
		}
	}
}

// withoutAllocator drops the runtime's functions through which Haskell asks for a large object.
func withoutAllocator(locations []*stack.Location) []*stack.Location {
	caller := slices.IndexFunc(locations, func(l *stack.Location) bool {
		return !slices.Contains([]string{"allocateMightFail", "allocate", "allocatePinned"}, l.Name(0))
	})
	if caller < 0 || locations[caller].Kind != stack.Haskell {
		return locations
	}
	return locations[caller:]
}
