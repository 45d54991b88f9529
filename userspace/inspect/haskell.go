package inspect

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/ghc"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// maxParkedFrames bounds the frames of all the Haskell threads that no OS thread runs.
const maxParkedFrames = 1 << 22

// Haskell is the state of GHC's runtime in a process.
type Haskell struct {
	// Version is GHC's, such as "9.4.8", and Way the runtime's, such as "thr_p". Either may be empty.
	Version, Way string
	// Threads are those that have not ended, by id.
	Threads []HaskellThread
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
	// Backtrace holds the thread's STG frames.
	stack.Backtrace
	// CostCentres is its cost-centre stack in a profiling build, innermost first.
	CostCentres []stack.CostCentre
}

// haskellMemory shows a space to package ghc.
type haskellMemory struct{ *space }

func (m haskellMemory) Executable(address uint64) bool {
	mapping := proc.Find(m.mappings, address)
	return mapping != nil && mapping.Executable
}

// findRuntime returns the file with GHC's runtime among the mappings, or nil, and one of the file's mappings.
func (s *space) findRuntime(mappings []proc.Mapping) (*file, *proc.Mapping) {
	for i := range mappings {
		if m := &mappings[i]; m.Executable {
			if f := s.fileOf(m); f != nil && f.err == nil && f.HaskellRuntime() != nil {
				return f, m
			}
		}
	}
	return nil, nil
}

// prepareHaskell does the slow part of readHaskell before the pause.
func (l *live) prepareHaskell(code []proc.Mapping) {
	if _, err := proc.Memory(l.process.PID).ReadAt(make([]byte, 1), ghc.HeapStart); err == nil {
		l.findRuntime(code)
	}
}

// readHaskell lists the Haskell threads, once the OS threads have been walked.
func (s *space) readHaskell() {
	hosted := s.hostedThreads()
	if len(hosted) == 0 && proc.Find(s.mappings, ghc.HeapStart) == nil {
		return
	}
	f, mapping := s.findRuntime(s.mappings)
	if f == nil {
		return
	}
	runtime := f.HaskellRuntime()
	s.process.Haskell = &Haskell{Version: runtime.Version, Way: runtime.Way}
	collecting := s.markCollectors(f)
	if collecting {
		s.note("it is collecting garbage, so some Haskell threads may be missing")
	}
	text, _ := f.ELF.OffsetOf(f.ELF.Section(".text").Addr)
	bias := mapping.Start + text - mapping.Offset - f.ELF.Section(".text").Addr
	threads, err := runtime.Threads(haskellMemory{s}, bias, collecting)
	if err != nil {
		s.note("%v", err)
	}
	if runtime.Has("p") {
		s.readHostedCostCentres(hosted)
	}
	s.walkHaskellThreads(threads, hosted)
	s.referents = map[*stack.HaskellFrame]uint64{}
	for _, backtrace := range s.process.backtraces() {
		for _, frame := range backtrace.Frames {
			if h := frame.Haskell; h != nil && h.Referent != 0 {
				if kind, code, err := ghc.Closure(haskellMemory{s}, h.Referent); err == nil {
					h.ReferentType, s.referents[h] = kind, code
				}
			}
		}
	}
}

// hostedThreads returns the Haskell stacks that lie in OS threads' stacks, by the address of their Haskell thread.
func (s *space) hostedThreads() map[uint64]*HaskellThread {
	hosted := map[uint64]*HaskellThread{}
	for _, t := range s.process.Threads {
		for start, frame := range t.Frames {
			if ghc.PartOf(&frame) != ghc.Code || frame.Haskell.Thread == 0 {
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

func (s *space) walkHaskellThreads(threads []ghc.Thread, hosted map[uint64]*HaskellThread) {
	walker, room := ghc.NewWalker(haskellMemory{s}, 0), maxParkedFrames
	allWalked := !slices.ContainsFunc(s.process.Threads, func(t Thread) bool { return t.Incomplete != "" })
	for _, found := range threads {
		var thread HaskellThread
		switch {
		case hosted[found.Thread] != nil:
			thread = *hosted[found.Thread]
		case found.Current && !allWalked:
			// It may be under an OS thread whose walk ended early, and then the top that it has saved is stale.
			thread.Incomplete = stack.BadHaskellStack
		default:
			thread = walkParked(walker, found.Position, room)
			room -= len(thread.Frames)
		}
		thread.ID, thread.Label = found.ID, found.Label
		thread.BlockedIn, thread.BlockedOn, thread.WaitsFor = string(found.Wait), found.Object, found.Peer
		s.process.Haskell.Threads = append(s.process.Haskell.Threads, thread)
	}
}

func walkParked(walker *ghc.Walker, top ghc.Position, room int) (thread HaskellThread) {
	var err error
	if thread.Frames, err = walker.Frames(nil, top, room); err != nil {
		thread.Incomplete = ghc.Reason(err)
	}
	if top.Profiling() {
		centres, _ := walker.CostCentres(nil, top) // a stack that does not end in MAIN shows that it is cut short
		for _, frame := range centres {
			if frame.Haskell.CostCentre != nil {
				thread.CostCentres = append(thread.CostCentres, *frame.Haskell.CostCentre)
			}
		}
	}
	return thread
}

// markCollectors marks the collector's outermost frame in each OS thread, and reports whether there is any.
func (s *space) markCollectors(runtime *file) (found bool) {
	for _, t := range s.process.Threads {
		parts := make([]ghc.Part, len(t.Frames))
		for i := range t.Frames {
			if f, offset := s.fileAt(t.Frames[i].Site()); f == runtime {
				parts[i] = f.HaskellRuntime().PartAt(offset)
			}
		}
		if depth := ghc.CollectorDepth(parts); depth > 0 {
			t.Frames[depth-1].Haskell, found = &stack.HaskellFrame{Collector: true}, true
		}
	}
	return found
}

// describeHaskell names the code of the closures that frames refer to.
func (s *space) describeHaskell() {
	for frame, code := range s.referents {
		frame.ReferentCode = s.locationAt(code)
	}
}

// backtraces returns those of the OS threads, and then of the Haskell threads that are not part of one.
func (p *Process) backtraces() (all []*stack.Backtrace) {
	for i := range p.Threads {
		all = append(all, &p.Threads[i].Backtrace)
	}
	for _, thread := range p.parkedThreads() {
		all = append(all, &thread.Backtrace)
	}
	return all
}

func (p *Process) parkedThreads() (parked []*HaskellThread) {
	if p.Haskell != nil {
		for i := range p.Haskell.Threads {
			if p.Haskell.Threads[i].OSThread == 0 {
				parked = append(parked, &p.Haskell.Threads[i])
			}
		}
	}
	return parked
}

// profileStack returns a backtrace as profiles show it.
func profileStack(backtrace *stack.Backtrace) []*stack.Location {
	locations, parts := make([]*stack.Location, len(backtrace.Frames)), make([]ghc.Part, len(backtrace.Frames))
	for i := range backtrace.Frames {
		locations[i], parts[i] = backtrace.Frames[i].Location, ghc.PartOf(&backtrace.Frames[i])
	}
	locations = ghc.Stitch(locations, parts, false)
	if backtrace.Incomplete != "" {
		locations = append(locations, backtrace.Incomplete.Marker())
	}
	return locations
}
