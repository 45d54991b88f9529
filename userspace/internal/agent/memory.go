package agent

import (
	"bufio"
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	idleGCPercent = 50
	// A query, and the end of an interval, allocate many times what they keep.
	burstGCPercent = 100
	worthReturning = 2 << 20

	// Under a limit, growthMemory is set aside for the code and the tables that come in before the next look. The heap
	// gets leastHeap in any case.
	growthMemory, leastHeap = 3 << 20, 12 << 20
	// fixedMemory is what the agent needs beside tables and symbols: its code, the other maps, an interval, and the
	// indexing of one file.
	fixedMemory      = 40 << 20
	leastMemoryLimit = 48 << 20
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

// memory tunes Go's collector, unless the user has with GOGC.
type memory struct {
	mutex  sync.Mutex
	bursts int
	// limit is zero if there is none.
	limit int64
	// settledAt is how much had ever been allocated when memory was last returned.
	settledAt uint64
}

func (m *memory) start(limit int64) {
	m.limit = limit
	m.adjust(0)
}

// hold keeps the heap within what our code and the maps leave of the limit, for as long as the agent samples.
func (m *memory) hold(ctx context.Context, mapBytes func() int64) {
	for m.limit != 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(m.limit-growthMemory-residentCode()-mapBytes(), leastHeap))
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
}

// makeRoom lends the room of the symbols to a query or a merge that would not fit beside them.
func (a *agent) makeRoom(bytes int64) {
	// Go's limit is also for its own tables, and for garbage.
	if fits := int64(readMetric("/gc/heap/live:bytes"))+bytes < debug.SetMemoryLimit(-1)/4*3; !fits && a.sampling.Load() {
		a.sampler.collector.Shrink()
		runtime.GC()
	}
}

// betweenQueries runs the end of an interval. Under a limit it waits for the query that has the room of the symbols.
func (a *agent) betweenQueries(work func()) {
	if a.memory.limit != 0 {
		a.queries <- struct{}{}
		defer func() { <-a.queries }()
	}
	a.memory.burst(work)
}

// residentCode returns the bytes of our own file that are in memory. That is most of it at the start, and for as long as
// another process runs the same file.
func residentCode() (resident int64) {
	program, _ := os.Executable()
	file, err := os.Open("/proc/self/smaps")
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	// The kernel counts the pages of as many mappings as fill the buffer, and the heap's come soon after ours.
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 512), bufio.MaxScanTokenSize)
	for isOurs := false; lines.Scan(); {
		if line := lines.Text(); line[0] < 'A' || line[0] > 'Z' { // a mapping, not one of its fields
			wasOurs := isOurs
			if isOurs = strings.HasSuffix(strings.TrimSuffix(line, proc.DeletedSuffix), program); wasOurs && !isOurs {
				break
			}
		} else if size, isSize := strings.CutPrefix(line, "Rss:"); isSize && isOurs {
			kilobytes, _ := strconv.ParseInt(strings.Fields(size)[0], 10, 64)
			resident += kilobytes << 10
		}
	}
	return resident
}

// dropCode gives back the pages of our own file. Most were needed only to start. The rest come back as they are used,
// and without their neighbours, which would be most of the file again.
func dropCode() {
	program, _ := os.Executable()
	file, err := os.Open(program)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	_ = file.Sync() // a page that was just installed cannot be dropped before it is written
	mappings, _ := proc.Maps(os.Getpid())
	for _, advice := range []uintptr{unix.MADV_RANDOM, unix.MADV_PAGEOUT} {
		for _, m := range mappings {
			if m.Path == program {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(m.Start), uintptr(m.End-m.Start), advice)
			}
		}
	}
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}

func (m *memory) adjust(bursts int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	percent := idleGCPercent
	if m.bursts += bursts; m.bursts > 0 && m.limit == 0 {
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

// settle follows work. The agent idles for most of an interval, so once a third of the room for garbage is used it is
// collected now, when the least is live, and goes back to the system.
func (m *memory) settle() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	allocated, room := readMetric("/gc/heap/allocs:bytes"), readMetric("/gc/heap/live:bytes")*idleGCPercent/100
	if m.bursts == 0 && allocated-m.settledAt > max(worthReturning, room/3) {
		m.settledAt = allocated
		debug.FreeOSMemory()
	}
}

func readMetric(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}
