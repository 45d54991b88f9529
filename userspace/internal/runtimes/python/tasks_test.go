package python

import (
	"maps"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/runtimestest"
)

func TestWitnessSeesAChangeOfWhatWasReadOnly(t *testing.T) {
	read := []uint64{3, 5, 4, 1, 200, 201, 100}
	for changed := range uint64(256) {
		heap := make(testkit.Heap, 256)
		w := witness{process: runtimestest.Standing(heap)}
		r := runtimes.Reader{Memory: &w}
		for _, word := range read {
			r.Word(testkit.HeapStart + wordBytes*word)
		}
		if heap[changed] = 2; w.confirms() == slices.Contains(read, changed) {
			t.Errorf("word %d has changed, and the witness says %v", changed, w.confirms())
		}
	}
}

func FuzzTasks(f *testing.F) {
	f.Add([]byte{1}, uint8(0))
	f.Add([]byte{1, 13, 0, 9, 254, 2, 5, 7, 1, 1, 33}, uint8(2))
	f.Add([]byte{3, 13, 1, 1, 2, 2, 3}, uint8(6))
	flavours := slices.SortedFunc(maps.Keys(layouts), func(a, b flavour) int { return a.minor - b.minor })
	f.Fuzz(func(t *testing.T, data []byte, nth uint8) {
		kind := flavours[int(nth)%len(flavours)]
		b, table := fuzzedBuild(kind, data)
		o := objects{build: b, taskLayout: taskLayouts[kind].fixed, process: runtimestest.Standing(testkit.Heap(data))}
		if b == nil || !fillStated(&o.taskLayout, taskLayouts[kind].stated, table) {
			return
		}
		threads, in := newTasks(o, 0), &registry{module: testkit.HeapStart, set: testkit.HeapStart}
		threads.open(&registry{module: testkit.HeapStart}, testkit.HeapStart)
		threads.attribute(threads.reader(), testkit.HeapStart+64, "data")
		// No input would spell the names of types, so each address that it can hold is given a role.
		for i := range uint64(128) {
			threads.roles[testkit.HeapStart+wordBytes*i] = role(i % uint64(task+1))
		}
		threads.shape = taskShape{size: 64, state: 16, waiter: 24, coroutine: 32, node: 40}
		keys := []uint64{testkit.HeapStart}
		found := func(key uint64) { keys = append(keys, key) }
		_, _ = threads.Discover(found), threads.scanSet(in, found)
		threads.scanLists(testkit.HeapStart, found)
		for _, key := range keys[:min(len(keys), 16)] {
			if sight := threads.Look(key, 0); len(sight.Frames) > runtimes.MaxGreenFrames || sight.State == runtimes.Parked && sight.Print == 0 {
				t.Fatalf("%d frames, and the print %#x", len(sight.Frames), sight.Print)
			}
		}
	})
}
