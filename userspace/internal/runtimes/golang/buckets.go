package golang

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The runtime keeps a bucket for each stack and size: this header, the stack, and a record for each cycle. The first
// cycle has the counts as of the last collection that is wholly swept, and the others what has happened since.
const (
	bucketNext, bucketType, bucketSize, bucketDepth, bucketWords = 1, 2, 4, 5, 6
	ofMemory                                                     = 1
	cycleAllocs, cycleFrees, cycles                              = 0, 1, 4

	maxBuckets, maxBucketDepth, maxLocations = 1 << 18, 1 << 11, 1 << 17
)

var (
	errRateIsZero = errors.New("the program has set runtime.MemProfileRate to 0, so Go takes no samples")
	errBadBuckets = fmt.Errorf("the memory profile that Go keeps is damaged, or has over %d entries", maxBuckets)
	truncated     = stack.TooDeep.Marker()
)

// profile reads the samples that the runtime keeps of its heap.
type profile struct {
	program
	object *stack.Object
	// rate and buckets are stated addresses.
	rate, buckets, cycleWords uint64

	// All processes of the file share locations.
	mutex     sync.Mutex
	locations map[uint64]*stack.Location
}

// findProfile reads the head of the list, and the size of a cycle, off the function that ends one. It may return nil.
func (p program) findProfile(path string, rate uint64) *profile {
	code := p.code("runtime.mProf_FlushLocked")
	// Go 1.27 dropped the counts of bytes.
	heads, cycleWords := wordsLoaded(code), firstShift(code)/wordSize
	if len(heads) != 1 || cycleWords != 2 && cycleWords != 4 {
		return nil
	}
	return &profile{
		program: p, object: &stack.Object{Path: path, BuildID: p.file.BuildID()},
		rate: rate, buckets: heads[0], cycleWords: cycleWords, locations: map[uint64]*stack.Location{},
	}
}

type bucket struct {
	size    uint64
	returns []uint64
	// live is as of the last collection, and pending what has been allocated since.
	live, pending int64
}

// read gives only what is live. Allocations come from the probe, which also sees those of a process's last moment.
func (p *profile) read(memory runtimes.Memory, bias uint64) (stacks []runtimes.HeapStack, _ error) {
	r := &runtimes.Reader{Memory: memory}
	rate := int64(r.Word(bias + p.rate))
	if r.Err == nil && rate <= 0 {
		return nil, errRateIsZero
	}
	buckets, collected, err := p.readBuckets(r, r.Word(bias+p.buckets))
	if err != nil {
		return nil, err
	}
	room := maxLocations
	for _, b := range buckets {
		if !collected {
			b.live = b.pending
		}
		if b.live <= 0 {
			continue
		}
		// The distance between samples is exponential, which gives the chance that a block of some size is one.
		objects := float64(b.live) / -math.Expm1(-float64(b.size)/float64(rate))
		if rate == 1 {
			objects = float64(b.live)
		}
		locations, uncached := p.name(b.returns, bias)
		// Garbage could have a location made for each of its millions of words.
		if room -= uncached; room < 0 {
			return nil, errBadBuckets
		}
		stacks = append(stacks, runtimes.HeapStack{Stack: locations, LiveObjects: int64(objects), LiveBytes: int64(objects * float64(b.size))})
	}
	return stacks, nil
}

// readBuckets also reports whether any collection has ended. Buckets are only ever added, at the head of the list.
func (p *profile) readBuckets(r *runtimes.Reader, address uint64) (buckets []bucket, collected bool, _ error) {
	const budget = 1 << 23 // words of all stacks
	var buffer []byte
	words := func(at, count uint64) []uint64 {
		buffer = slices.Grow(buffer[:0], int(count*wordSize))
		decoded := make([]uint64, count)
		_, _ = binary.Decode(r.Fill(at, buffer[:count*wordSize]), binary.LittleEndian, decoded)
		return decoded
	}
	for spent := uint64(0); address != 0; {
		header := words(address, bucketWords)
		depth := header[bucketDepth]
		if spent += depth; r.Err != nil {
			break
		}
		if header[bucketType] != ofMemory || header[bucketSize] == 0 || depth > maxBucketDepth || spent > budget || len(buckets) == maxBuckets {
			return nil, false, errBadBuckets
		}
		body := words(address+bucketWords*wordSize, depth+cycles*p.cycleWords)
		counts := body[depth:]
		b := bucket{size: header[bucketSize], returns: body[:depth], live: int64(counts[cycleAllocs] - counts[cycleFrees])}
		for cycle := range slices.Chunk(counts[p.cycleWords:], int(p.cycleWords)) {
			b.pending += int64(cycle[cycleAllocs] - cycle[cycleFrees])
		}
		buckets, collected, address = append(buckets, b), collected || counts[cycleAllocs] != 0, header[bucketNext]
	}
	return buckets, collected, r.Err
}

// name takes a stack that has an entry for each call, inlined or not. It counts the locations that it could not keep.
func (p *profile) name(returns []uint64, bias uint64) (locations []*stack.Location, uncached int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, address := range returns {
		site := address - 1 - bias
		if locations = append(locations, p.locate(site)); p.locations[site] == nil {
			uncached++
		}
	}
	// The runtime keeps 32 frames until Go 1.22, and 128 since.
	const fewestKept = 32
	if len(locations) >= fewestKept && outermost(locations[len(locations)-1]) != "runtime.goexit" {
		locations = append(locations, truncated)
	}
	return locations[runtimeFrames(locations):], uncached
}

func (p *profile) locate(address uint64) *stack.Location {
	if known := p.locations[address]; known != nil {
		return known
	}
	location := &stack.Location{Address: address}
	if f, ok := p.table.FunctionAt(address); ok {
		location = &stack.Location{Kind: stack.Go, Object: p.object, Address: address, Lines: p.table.Lines(f, address)[:1]}
	}
	if len(p.locations) < maxLocations {
		p.locations[address] = location
	}
	return location
}
