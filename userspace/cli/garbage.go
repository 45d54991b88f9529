package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A heap may double until it has this much room for garbage. A recording has more, since its heap is mostly pointers.
const roomInDump, roomInRecord = 32 << 20, 96 << 20

// paceGarbage is for a command that keeps most of its heap to the end. By Go's default a small heap is collected again
// and again, and a large one doubles for nothing. The room never falls below a share of the heap, so that the cost of
// collecting stays in step with the work.
func paceGarbage(mostRoom uint64) {
	const leastRoom, smallestHeap, leastPercent = 32 << 20, 4 << 20, 30
	if os.Getenv("GOGC") != "" {
		return
	}
	read := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(read)
	live := max(read[0].Value.Uint64(), smallestHeap)
	debug.SetGCPercent(max(leastPercent, int(100*min(max(live, leastRoom), mostRoom)/live)))
	runtime.AddCleanup(new([64]byte), paceGarbage, mostRoom) // again after the next collection
}
