package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Each of these gives the room for garbage beside so many live bytes. The room never falls below a share of the heap,
// so that the cost of collecting stays in step with the work.

func roomInDump(live int64) int64 { return max(32<<20, live*3/10) }

// roomInRecord is larger at first, since a recording's heap is mostly pointers. A heap that is large already has less.
func roomInRecord(live int64) int64 {
	const least, most, large = 32 << 20, 96 << 20, 240 << 20
	return max(min(max(live, least), most, large-live), live/8)
}

// paceGarbage is for a command that keeps most of its heap to the end. By Go's default a small heap is collected again
// and again, and a large one doubles for nothing.
func paceGarbage(room func(live int64) int64) {
	const smallestHeap = 4 << 20
	if os.Getenv("GOGC") != "" {
		return
	}
	read := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(read)
	live := max(int64(read[0].Value.Uint64()), smallestHeap)
	debug.SetGCPercent(int(100 * room(live) / live))
	runtime.AddCleanup(new([64]byte), paceGarbage, room) // again after the next collection
}
