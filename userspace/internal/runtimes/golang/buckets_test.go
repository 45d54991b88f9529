package golang

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// garbageBuckets is a list of so many live buckets, in which each word of a stack is its own address.
type garbageBuckets uint64

const bucketStride = 1 << 32

func (count garbageBuckets) Read(address uint64, into []byte) error {
	number := address / bucketStride
	for ; len(into) > 0; into, address = into[wordSize:], address+wordSize {
		value := address
		switch index := address % bucketStride / wordSize; {
		case number == 0: // the rate, and the head of the list
			value = uint64(count) * bucketStride
		case index == bucketNext:
			value = (number - 1) * bucketStride
		case index == bucketDepth:
			value = maxBucketDepth
		case index < bucketWords || index == bucketWords+maxBucketDepth+cycleAllocs:
			value = 1
		case index > bucketWords+maxBucketDepth:
			value = 0
		}
		binary.LittleEndian.PutUint64(into, value)
	}
	return nil
}

func TestGarbageInBucketsIsNotAllNamed(t *testing.T) {
	own, err := openProgram(&runtimes.File{ELF: ownFile(t)})
	if own.table == nil {
		t.Fatal(err)
	}
	p := own.findProfile("test", 0)
	if stacks, err := p.read(garbageBuckets(2), 0); len(stacks) != 2 {
		t.Errorf("%d stacks of two: %v", len(stacks), err)
	}
	if _, err := p.read(garbageBuckets(3*maxLocations/maxBucketDepth), 0); !errors.Is(err, errBadBuckets) {
		t.Errorf("got %v", err)
	}
}
