package agent

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	idleGCPercent = 50
	// One thread has room for the work of this many CPUs, and each further one costs memory and wake-ups.
	cpusPerThread = 16
	// A query, and the end of an interval, allocate many times what they keep.
	burstGCPercent = 100
	worthReturning = 2 << 20

	// fixedMemory is what the agent needs beside tables and symbols: its code, the other maps, and an interval.
	fixedMemory      = 36 << 20
	leastMemoryLimit = fixedMemory + 12<<20
	// Without a limit, tables and symbols still may not grow with the uptime.
	defaultRoomForFiles = 256 << 20
)

// roomForFiles returns what a limit on all memory leaves for tables and symbols.
func roomForFiles(limit int64) int64 {
	if limit == 0 {
		return defaultRoomForFiles
	}
	return (limit - fixedMemory) * 100 / (100 + idleGCPercent)
}

// memory tunes Go's runtime, unless the user has with GOGC or GOMAXPROCS.
type memory struct {
	mutex   sync.Mutex
	bursts  int
	limited bool
	// settledAt is how much had ever been allocated when memory was last returned.
	settledAt uint64
}

// start sets no limit in the runtime, which would spend half of a core on trying to meet it during a large query.
func (m *memory) start(limited bool) {
	m.limited = limited
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2+runtime.NumCPU()/cpusPerThread))
	}
	m.adjust(0)
}

func (m *memory) adjust(bursts int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	percent := idleGCPercent
	if m.bursts += bursts; m.bursts > 0 && !m.limited {
		percent = burstGCPercent
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// burst runs work with more room than usual.
func (m *memory) burst(work func()) {
	m.adjust(1)
	defer m.settle()
	defer m.adjust(-1)
	work()
}

// settle follows work. The agent idles for most of an interval, so if a collection is nearly due it is made now, when
// the least is live, and what it frees goes back to the system.
func (m *memory) settle() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	allocated, room := readMetric("/gc/heap/allocs:bytes"), readMetric("/gc/heap/live:bytes")*idleGCPercent/100
	if m.bursts == 0 && allocated-m.settledAt > max(worthReturning, room*2/3) {
		m.settledAt = allocated
		debug.FreeOSMemory()
	}
}

func readMetric(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}
