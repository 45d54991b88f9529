package hotspot

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// The kinds of code object, which the top two bits of a print tell apart.
const (
	kindFixed = iota
	kindMethod
	kindNmethod
	kindStub

	kindShift = 30
)

const (
	maxHeaps, maxHops, maxFrameWords = 4, 1024, 1 << 17
	freeSegment                      = 0xff
)

func printOf(kind uint32, bits uint64) uint32 { return kind<<kindShift | uint32(bits)&(1<<kindShift-1) }

// codeCache is where one process keeps its generated code.
type codeCache struct {
	*build
	memory                                   runtimes.Memory
	heaps                                    []codeHeap
	interpreter, interpreterSize, callReturn uint64
}

// codeHeap is a part of the cache. segments is the address of its map, which has a byte for each 1<<shift of code.
type codeHeap struct{ start, size, segments, shift uint64 }

// blob is a piece of generated code. Offsets count from its address.
type blob struct {
	source.CodeID
	name, size, code, frameBytes, frameComplete  uint64
	deoptHandler, deoptHandleHandler, originalPC uint64
}

func (b *blob) isMethod() bool { return b.Print>>kindShift == kindNmethod }

func (b *build) openCodeCache(memory runtimes.Memory, bias uint64) *codeCache {
	word := func(address uint64, offset uint16) uint64 { return wordAt(memory, address+uint64(offset)) }
	queue, list, count := word(bias+b.Interpreter, 0), bias+b.Heaps, uint32(1)
	c := &codeCache{
		build: b, memory: memory, callReturn: word(bias+b.CallReturn, 0),
		interpreter: word(queue, b.QueueStart), interpreterSize: uint64(uint32(word(queue, b.QueueSize))),
	}
	if b.HasOneHeap == 0 {
		array := word(list, 0)
		list, count = word(array, b.ArrayData), uint32(word(array, b.ArrayLength))
	}
	for i := range uint16(min(count, maxHeaps)) {
		f := readFields(&runtimes.Reader{Memory: memory}, word(list, i*wordSize), b.HeapShift+4)
		start := f.word(b.HeapStart)
		c.heaps = append(c.heaps, codeHeap{start, f.word(b.HeapEnd) - start, f.word(b.HeapMap), f.word(b.HeapShift) % 64})
	}
	return c
}

func (c *codeCache) heapOf(address uint64) *codeHeap {
	for i := range c.heaps {
		if h := &c.heaps[i]; address-h.start < h.size {
			return h
		}
	}
	return nil
}

func (c *codeCache) isCode(address uint64) bool { return c.heapOf(address) != nil }
func (c *codeCache) isInterpreter(address uint64) bool {
	return address-c.interpreter < c.interpreterSize
}

// findBlob follows the segment map, whose bytes say how far to go back towards a block's first segment.
func (c *codeCache) findBlob(site uint64) (blob, bool) {
	h := c.heapOf(site)
	if h == nil {
		return blob{}, false
	}
	r, segment := runtimes.Reader{Memory: c.memory}, (site-h.start)>>h.shift
	for range maxHops {
		back := uint64(r.Byte(h.segments + segment))
		if r.Err != nil || back == freeSegment || back > segment {
			break
		}
		if segment -= back; back == 0 {
			found, used := c.readBlob(c.memory, h.start+segment<<h.shift+uint64(c.BlockBytes))
			return found, used && site-found.Address < found.size
		}
	}
	return blob{}, false
}

// readBlob also reports whether the blob is in use.
func (b *build) readBlob(memory runtimes.Memory, address uint64) (blob, bool) {
	f := readFields(&runtimes.Reader{Memory: memory}, address-uint64(b.BlockBytes), b.HeaderBytes)
	// The low half of a pointer, less that of the blob's address, is an offset.
	offset := func(field uint16) uint64 { return uint64(f.uint32(field) - uint32(b.HasPointers)*uint32(address)) }
	found := blob{
		CodeID: source.CodeID{Address: address, Print: printOf(kindNmethod, f.word(b.CompileID))},
		name:   f.word(b.BlobName), size: uint64(f.uint32(b.BlobSize)), code: offset(b.BlobCode),
		deoptHandler: offset(b.DeoptHandler), deoptHandleHandler: offset(b.DeoptHandleHandler), originalPC: uint64(f.uint32(b.OriginalPC)),
	}
	found.frameComplete = found.code + f.uint16(b.BlobFrameComplete)
	if words := f.uint32(b.BlobFrameSize); words < maxFrameWords {
		found.frameBytes = uint64(words) * wordSize
	}
	if f.uint16(b.BlobHeaderSize) != uint64(b.NmethodBytes) {
		found.Print = printOf(kindStub, runtimes.Mix(found.name, found.size))
	}
	return found, uint8(f.word(b.BlockUsed)) == 1
}
