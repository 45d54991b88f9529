package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceGarbage is for a command that keeps most of its heap to the end. By Go's default a small heap is collected again
// and again, and a large one doubles for nothing. So the heap gets the same room at every size, until that is too small
// a share to keep the cost in step with the work.
func paceGarbage() {
	const room, smallestHeap, leastPercent = 32 << 20, 4 << 20, 30
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(leastPercent, int(100*room/max(live[0].Value.Uint64(), smallestHeap))))
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceGarbage() }, struct{}{})
}
