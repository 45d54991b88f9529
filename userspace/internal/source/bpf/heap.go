package bpf

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

const (
	// AllocatorProgram and AllocatorReturnProgram are the entry points for the probes of allocators.
	AllocatorProgram, AllocatorReturnProgram = "on_allocator", "on_allocator_return"
	// heapPrefix begins the names of the maps that only they use.
	heapPrefix = "heap_"
)

// HeapEndPrograms see to it that a heap ends with its program.
var HeapEndPrograms = []string{"on_heap_exec", "on_heap_exit"}

// Block is a sampled block that has not been freed, or the sum of several. It is laid out as the kernel's.
type Block struct {
	Stack, Owner uint64
	// Bytes and Objects are what it stands for.
	Bytes, Objects uint64
}

// CountAllocations has allocations and frees counted from now on, or no longer.
func (k *Kernel) CountAllocations(on bool) error {
	return k.collection.Variables["allocations_count"].Set(on)
}

// Untracked returns how many sampled blocks could not be kept until their frees, and the bytes that they stand for.
func (k *Kernel) Untracked() (blocks, bytes uint64) {
	var counts [2]uint64
	_ = k.collection.Variables["untracked"].Get(&counts)
	return counts[0], counts[1]
}

// Blocks adds the sampled blocks up by stack and owner. Those of heaps that have ended are listed once, and removed.
func (k *Kernel) Blocks() (live, ended []Block, err error) {
	const batch = 4096
	type key struct{ Heap, Address uint64 }
	blocks, keys, values := k.Map("heap_blocks"), make([]key, batch), make([]Block, batch)
	lives, sums := map[uint64]bool{}, map[[2]uint64]int{}
	var cursor ebpf.MapBatchCursor
	for err == nil {
		var count int
		count, err = blocks.BatchLookup(&cursor, keys, values, nil)
		for i, key := range keys[:count] {
			// A heap is entered before its first block is.
			if _, known := lives[key.Heap]; !known {
				lives[key.Heap] = !errors.Is(k.Map("heap_ids").Lookup(key.Heap, new(uint8)), ebpf.ErrKeyNotExist)
			}
			if lives[key.Heap] {
				live = addBlock(live, sums, values[i])
			} else if blocks.Delete(key) == nil {
				ended = append(ended, values[i])
			}
		}
	}
	if !errors.Is(err, ebpf.ErrKeyNotExist) {
		return live, ended, fmt.Errorf("list live blocks: %w", err)
	}
	return live, ended, nil
}

// addBlock is given the index in blocks of each stack and owner.
func addBlock(blocks []Block, indexes map[[2]uint64]int, b Block) []Block {
	key := [2]uint64{b.Stack, b.Owner}
	i, known := indexes[key]
	if !known {
		indexes[key] = len(blocks)
		return append(blocks, b)
	}
	blocks[i].Bytes, blocks[i].Objects = blocks[i].Bytes+b.Bytes, blocks[i].Objects+b.Objects
	return blocks
}
