package inspect

import (
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// Haskell is the state of GHC's runtime in a process.
type Haskell struct {
	// Version is GHC's, such as "9.4.8", and Way the runtime's, such as "thr_p". Either may be empty.
	Version, Way string
	// Threads are those that have not ended, by id.
	Threads []HaskellThread
	// SoughtStuck says that the heap was searched for stuck threads.
	SoughtStuck bool
}

// HaskellThread is a thread of GHC's runtime, as forkIO makes.
type HaskellThread struct {
	ID uint64
	// Label is from labelThread. It is empty too where the runtime keeps none.
	Label string
	// OSThread is the id of the OS thread that runs it or its foreign call, or zero.
	OSThread int
	// BlockedIn is empty for a thread that can run. Otherwise it is "takeMVar", "putMVar", "readMVar", "STM",
	// "black hole", "throwTo", "threadDelay", "read", "write", "foreign call" or "migration".
	BlockedIn string
	// BlockedOn is the address of the MVar or the thunk, or the file descriptor.
	BlockedOn uint64
	// WaitsFor is the id of the thread that evaluates the thunk or is being thrown to, or zero.
	WaitsFor uint64
	// TVars are those that a thread in STM has read, up to 1,024. A write to any of them wakes it.
	TVars []TVar
	// Stuck says that nothing which can run can reach what the thread waits on. It stays blocked until an exception is
	// thrown to it or to another stuck thread. A thread without the mark may be stuck all the same.
	Stuck bool
	// Backtrace holds the thread's STG frames. See [Options.ShareFrames].
	stack.Backtrace
	// CostCentres is its cost-centre stack in a profiling build, innermost first.
	CostCentres []stack.CostCentre

	// copied and parked are set if the frames are another thread's.
	copied *haskellCopy
	parked *haskell.Thread
}

// TVar is a transactional variable.
type TVar struct {
	Address uint64
	// Holds is the constructor of its value, such as "GHC.Types.False". It is empty unless that is evaluated and has a symbol.
	Holds string
}

// haskellIn returns the copy of GHC's runtime in a readable file, or nil.
func (s *space) haskellIn(f *file) *haskell.Build {
	return runtimes.BuildAmong[*haskell.Build](s.cache.Recognise(f.cached))
}

// findHaskell returns the file with GHC's runtime, or nil, and one of the file's mappings.
func (s *space) findHaskell() (*file, *proc.Mapping) {
	for i := range s.mappings {
		if m := &s.mappings[i]; m.Executable {
			if f := s.fileOf(m); f != nil && f.err == nil && s.haskellIn(f) != nil {
				return f, m
			}
		}
	}
	return nil, nil
}

// prepareHaskell does the slow part of readHaskell before the pause.
func (l *live) prepareHaskell() {
	if _, err := proc.Memory(l.process.PID).ReadAt(make([]byte, 1), haskell.HeapStart); err == nil {
		l.findHaskell()
	}
}

// readHaskell copies the Haskell threads, once the OS threads have been walked.
func (s *space) readHaskell() {
	hosted := s.hostedThreads()
	if len(hosted) == 0 && proc.Find(s.mappings, haskell.HeapStart) == nil {
		return
	}
	f, mapping := s.findHaskell()
	if f == nil {
		return
	}
	runtime := s.haskellIn(f)
	s.process.Haskell = &Haskell{Version: runtime.Version, Way: runtime.Way}
	collecting := s.markCollectors(f)
	if collecting {
		s.note("it is collecting garbage, so some Haskell threads may be missing, and stuck ones were not sought")
	}
	bias, _ := f.Bias(mapping.Start, mapping.Offset)
	snapshot, err := runtime.Snapshot(&heapMemory{haskellMemory: haskellMemory{s}}, bias, collecting)
	if err != nil {
		s.note("%v", err)
	}
	if runtime.Has("p") {
		s.readHostedCostCentres(hosted)
	}
	s.haskell = &haskellCopy{runtime: runtime, snapshot: snapshot, hosted: hosted, locations: map[uint64]*stack.Location{}}
	for i := range s.process.Threads {
		s.haskell.readReferents(haskellMemory{s}, s.process.Threads[i].Frames)
	}
	if err == nil && !collecting {
		s.copyHeap()
	}
}

// hostedThreads returns the Haskell stacks that lie in OS threads' stacks, by the address of their Haskell thread.
func (s *space) hostedThreads() map[uint64]*HaskellThread {
	hosted := map[uint64]*HaskellThread{}
	for _, t := range s.process.Threads {
		for start := range t.Frames {
			frame := &t.Frames[start]
			if haskell.PartOf(frame) != haskell.Code || frame.Haskell.Thread == 0 {
				continue
			}
			end := start + 1
			for end < len(t.Frames) && t.Frames[end].Haskell != nil {
				end++
			}
			thread := &HaskellThread{OSThread: t.ID, Backtrace: stack.Backtrace{Frames: t.Frames[start:end:end]}}
			if end == len(t.Frames) {
				thread.Incomplete = t.Incomplete
			}
			hosted[frame.Haskell.Thread] = thread
		}
	}
	return hosted
}

// readHostedCostCentres walks the OS threads again, since a running thread's cost centres are in its capability.
func (s *space) readHostedCostCentres(hosted map[uint64]*HaskellThread) {
	for _, t := range s.captured {
		for _, frame := range unwind.Walk(t.Registers, s, unwind.Options{Cache: &s.rows, CostCentres: true}).Frames {
			if h := frame.Haskell; h != nil && h.CostCentre != nil && hosted[h.Thread] != nil {
				hosted[h.Thread].CostCentres = append(hosted[h.Thread].CostCentres, *h.CostCentre)
			}
		}
	}
}

// markCollectors marks the collector's outermost frame in each OS thread, and reports whether there is any.
func (s *space) markCollectors(runtime *file) (found bool) {
	for _, t := range s.process.Threads {
		parts := make([]haskell.Part, len(t.Frames))
		for i := range t.Frames {
			if f, offset := s.fileAt(t.Frames[i].Site()); f == runtime {
				parts[i] = s.haskellIn(f).PartAt(offset)
			}
		}
		if depth := haskell.CollectorDepth(parts); depth > 0 {
			t.Frames[depth-1].Haskell, found = &stack.HaskellFrame{Collector: true}, true
		}
	}
	return found
}
