package inspect

import (
	"io"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/golang"
)

const (
	// maxReaders bounds the threads that read a paused process at once.
	maxReaders = 4
	// maxGap is how far apart two pieces may lie and be read as one run. It is less than a page, so a run touches no
	// page that its pieces don't.
	maxGap = 2048
	// maxRuns is the kernel's limit for one call. A call pays for each run that it asks for, even past one that fails.
	maxRuns, runsAfterFailure = 1024, 16
)

// gathers returns readers that can work at once. A core gets one, so that it is always read in the same order.
func (s *space) gathers() (gathers []golang.Gather) {
	count := 1
	if _, live := s.source.(proc.Memory); live {
		count = min(runtime.GOMAXPROCS(0), maxReaders)
	}
	for range count {
		gathers = append(gathers, (&gatherer{source: s.source}).gather)
	}
	return gathers
}

// gatherer reads many small pieces of memory with few calls, and keeps none of them.
type gatherer struct {
	source io.ReaderAt
	runs   []unix.RemoteIovec
	// ends has, for each run, the index after its last piece.
	ends   []int
	buffer []byte
}

func (g *gatherer) gather(pieces []golang.Piece) {
	size := g.plan(pieces)
	g.buffer = slices.Grow(g.buffer[:0], size)[:size]
	// The first read bytes of data hold what the runs from the current one on do.
	data, read, first, atOnce := g.buffer, 0, 0, maxRuns
	for i, run := range g.runs {
		if read == 0 {
			read = g.readRuns(data, g.runs[i:min(i+atOnce, len(g.runs))])
		}
		whole := read >= run.Len
		if !whole {
			atOnce = runsAfterFailure
		}
		for j := first; j < g.ends[i]; j++ {
			p := &pieces[j]
			if p.Size == 0 {
				continue
			}
			if p.Data = data[p.Address-uint64(run.Base):][:p.Size:p.Size]; whole {
				continue
			}
			if n, _ := g.source.ReadAt(p.Data, int64(p.Address)); n < len(p.Data) {
				p.Data = nil
			}
		}
		data, read, first = data[run.Len:], max(read-run.Len, 0), g.ends[i]
	}
}

// plan joins each piece to the run before it, if that is near, and returns the size of all runs.
func (g *gatherer) plan(pieces []golang.Piece) (size int) {
	g.runs, g.ends = g.runs[:0], g.ends[:0]
	var low, high uint64
	for i := range pieces {
		p := &pieces[i]
		start, end := p.Address, p.Address+p.Size
		if end <= start { // it is empty, or wraps around
			p.Size = 0
			continue
		}
		if last := len(g.runs) - 1; last >= 0 && max(start, low)-min(end, high, max(start, low)) <= maxGap {
			start, end, size = min(start, low), max(end, high), size-g.runs[last].Len
			g.runs, g.ends = g.runs[:last], g.ends[:last]
		}
		low, high, size = start, end, size+int(end-start)
		g.runs, g.ends = append(g.runs, unix.RemoteIovec{Base: uintptr(low), Len: int(high - low)}), append(g.ends, i+1)
	}
	return size
}

// readRuns reads one run or more into data, and returns how many bytes it has read before the first that fails.
func (g *gatherer) readRuns(data []byte, runs []unix.RemoteIovec) int {
	if live, ok := g.source.(proc.Memory); ok {
		return live.Gather(data, runs)
	}
	n, _ := g.source.ReadAt(data[:runs[0].Len], int64(runs[0].Base))
	return n
}
