package hotspot

import (
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/runtimestest"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestReasonsOfParking(t *testing.T) {
	const (
		park    = "java.util.concurrent.locks.LockSupport.park"
		await   = "java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject.await"
		take    = "java.util.concurrent.ArrayBlockingQueue.take"
		forEach = "java.util.concurrent.ConcurrentLinkedQueue.forEach"
	)
	for want, methods := range map[string][]string{
		"queue":     {park, await, take, "shop.Depot.ship"},
		"condition": {park, await, "shop.Depot.ship", forEach},
		"park":      {park, "shop.Depot.ship"},
		"":          {park, "sun.nio.ch.Poller.subPollerLoop"},
	} {
		// All are inlined in one frame, which other stacks share.
		frame := &stack.Location{Lines: []stack.Line{{Function: "jdk.internal.vm.Continuation.yield0"}}}
		for _, method := range methods {
			frame.Lines = append(frame.Lines, stack.Line{Function: method})
		}
		wait := runtimes.Wait{Reason: forPark, Stack: []*stack.Location{frame}}
		if explain(&wait); wait.Reason != want || want != "" && wait.Stack[0].Name(0) != park || len(frame.Lines) != len(methods)+1 {
			t.Errorf("%v gives %q with %v, want %q", methods, wait.Reason, wait.Stack[0].Lines, want)
		}
	}
}

func FuzzVirtualThreads(f *testing.F) {
	f.Add([]byte{1, 0, 4, 0, 5, 40, 1, 3})
	f.Add([]byte{0, 2, 4, 9, 1, 17, 2, 60, 3, 3, 5})
	f.Fuzz(func(t *testing.T, data []byte) {
		const start = testkit.HeapStart
		b := &build{version: newestVersion, description: description{FrameBCP: 8 * wordSize, HeaderBytes: 64, BlobSize: 8, BlobFrameSize: 16}}
		v := b.newVirtualThreads(heapLayout{}, runtimestest.Standing(testkit.Heap(data)), start)
		v.referenceBytes, v.hasWideClass, v.collector, v.loaded[mapNode] = wordSize, true, start, start
		v.readOffsets(v.reader(), start, map[string]uint64{})
		// No input would spell the names of fields, so each class that it can point at is given them.
		for i := range uint64(128) {
			v.offsets[start+wordSize*i] = map[string]uint64{"map": 16, "table": 24, "first": 32, "hash": 16, "key": 24, "next": 32}
		}
		v.listing.r, v.listing.budget = v.reader(), 1<<12
		threads := []uint64{start}
		v.listing.members(threads, func(thread uint64) { threads = append(threads, thread) })

		v.shape = &threadShape{state: 16, continuation: 24, tail: 8, chunkBytes: 32, parent: 8, sp: 16, bottom: 24, reasons: map[uint32]string{4: forPark}}
		code := &codeCache{build: b, memory: testkit.Heap(data), interpreter: start, interpreterSize: 64, heaps: []codeHeap{{start, 1 << 10, start, 7}}}
		v.frozen, v.listed = frozen{codeCache: code, blobs: map[uint64]blob{}, heads: map[uint64]methodHead{}}, v.era()
		v.frozen.walk(slices.Clone(data))
		for _, thread := range threads[:min(len(threads), 8)] {
			id := v.reader().Word(thread)
			v.places[id] = threadPlace{address: thread}
			if sight := v.Look(id, 0); len(sight.Frames) > runtimes.MaxGreenFrames || sight.State == runtimes.Parked && sight.Print == 0 {
				t.Fatalf("%d frames, and the print %#x", len(sight.Frames), sight.Print)
			}
		}
	})
}
