package inspect

import (
	"maps"
	"runtime"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/unwind"
)

const (
	// manyThreads take so long to pause that other work is worth doing meanwhile.
	manyThreads = 64
	// A glance is at a few threads, and at the top of each.
	glancedThreads, glancedFrames = 8, 64
	// maxForeseen bounds the size of a file. A large one can take longer to read twice than the pause lasts.
	maxForeseen = 16 << 20
)

// foresee reads symbols and DWARF on another CPU while many threads are paused. To know which, it glances at a few that
// sleep. Nothing that it finds is shown: a wrong guess only costs time.
func (l *live) foresee() {
	// A search for debug files reads l.root, which catchUp would write meanwhile if it were nil.
	if runtime.GOMAXPROCS(0) == 1 || l.root == nil {
		return
	}
	sites := l.glance()
	maps.DeleteFunc(sites, func(f *file, _ []uint64) bool {
		debug := f.Symbols.DebugFile()
		return f.ELF.Size > maxForeseen || debug != nil && debug.Size() > maxForeseen || f.Symbols.Downloading()
	})
	l.foreseeing.Go(func() {
		for f, offsets := range sites {
			f.Symbols.LocateAll(offsets)
		}
	})
}

// glance returns where some threads are, by file, without stopping them.
func (l *live) glance() map[*file][]uint64 {
	ids, _ := proc.Threads(l.process.PID)
	if len(ids) < manyThreads {
		return nil
	}
	sites := map[*file][]uint64{}
	for i := range glancedThreads {
		tid := ids[i*(len(ids)-1)/(glancedThreads-1)]
		moving := &movingSpace{l.space, memory{source: proc.Memory(tid), mappings: l.mappings, pages: map[uint64]*[pageSize]byte{}}}
		registers, options := proc.SleepingRegisters(tid), unwind.Options{Cache: &l.rows, MaxFrames: glancedFrames}
		backtrace := l.walkUnstopped(registers, unwind.Walk(registers, moving, options), moving, options)
		for j := range backtrace.Frames {
			if f, offset := l.fileAt(backtrace.Frames[j].Site()); f != nil {
				sites[f] = append(sites[f], offset)
			}
		}
	}
	return sites
}

// movingSpace is the address space of a process that still runs. Its pages are kept apart from those of the pause.
type movingSpace struct {
	code *space
	memory
}

func (m *movingSpace) Code(address uint64) (unwind.Mapping, bool) { return m.code.Code(address) }
