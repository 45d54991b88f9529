package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/fold"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/stack"
)

// haskellCopy is what the pause takes from GHC's runtime. It is walked once the process runs again.
type haskellCopy struct {
	runtime  *haskell.Build
	snapshot *haskell.Snapshot
	// hosted holds the threads that are part of an OS thread's stack, by address.
	hosted map[uint64]*HaskellThread
	// roots is nil unless the whole heap, up to heapEnd, is among the pages that the space keeps.
	roots   *haskell.Roots
	heapEnd uint64
	// locations has the code of each closure that a frame refers to. describeHaskell fills it in, and then referents.
	locations map[uint64]*stack.Location
	referents []referent

	// mutex guards walker and snapshot once the Process has been returned.
	mutex  sync.Mutex
	walker *haskell.Walker
}

type referent struct {
	frame *stack.HaskellFrame
	code  uint64
}

// eachReferent sets the type of each closure that the frames refer to, and passes on its code.
func eachReferent(memory haskell.Memory, frames []stack.Frame, found func(referent)) {
	for i := range frames {
		if h := frames[i].Haskell; h != nil && h.Referent != 0 {
			if kind, code, err := haskell.Closure(memory, h.Referent); err == nil {
				h.ReferentType = kind
				found(referent{h, code})
			}
		}
	}
}

// readReferents notes the closures that some frames refer to, for describeHaskell to name. The frames must be kept.
func (c *haskellCopy) readReferents(memory haskell.Memory, frames []stack.Frame) {
	eachReferent(memory, frames, func(r referent) { c.referents, c.locations[r.code] = append(c.referents, r), nil })
}

// walkHaskell lists the Haskell threads, from the copy.
func (s *space) walkHaskell() {
	c := s.haskell
	if c == nil {
		return
	}
	found := c.snapshot.Threads
	slices.SortFunc(found, func(a, b *haskell.Thread) int { return cmp.Compare(a.ID, b.ID) })
	s.findStuck()
	c.snapshot.Memory = haskellMemory{s} // which lets go of the pause's cache
	c.walker = haskell.NewWalker(c.snapshot, 0)
	parked := haskellWalk{haskellCopy: c, share: s.options.ShareFrames, room: maxParkedFrames}
	allWalked := s.allWalked()
	s.process.Haskell.Threads = make([]HaskellThread, len(found))
	for i, from := range found {
		thread := &s.process.Haskell.Threads[i]
		switch {
		case c.hosted[from.Thread] != nil:
			*thread = *c.hosted[from.Thread]
		case from.Current && !allWalked:
			// It may be under an OS thread whose walk ended early, and then the top that it has saved is stale.
			thread.Incomplete = stack.BadHaskellStack
		default:
			parked.walk(thread, from)
		}
		thread.ID, thread.Label, thread.Stuck = from.ID, from.Label, from.Stuck
		thread.BlockedIn, thread.BlockedOn, thread.WaitsFor = string(from.Wait), from.Object, from.Peer
	}
}

// haskellWalk walks the Haskell threads that no OS thread runs.
type haskellWalk struct {
	*haskellCopy
	share bool
	// room is how many more frames may be kept.
	room    int
	scratch []stack.Frame
	stacks  fold.Stacks
	// kept is indexed by the numbers that stacks gives.
	kept []stack.Backtrace
}

func (w *haskellWalk) walk(thread *HaskellThread, from *haskell.Thread) {
	// Each thread gets its top frames, however deep those before it were.
	const leastFrames = 16
	backtrace := from.Backtrace(w.walker, w.scratch, max(w.room, leastFrames))
	w.scratch, thread.CostCentres = backtrace.Frames, from.CostCentres
	if w.share {
		if number, isNew := w.stacks.Number(&backtrace, ""); !isNew {
			eachReferent(w.snapshot, backtrace.Frames, func(r referent) { w.locations[r.code] = nil })
			thread.Backtrace, thread.copied, thread.parked = w.kept[number], w.haskellCopy, from
			return
		}
	}
	if len(backtrace.Frames) > ordinaryDepth {
		w.scratch = nil // a deep stack keeps the scratch, to spare a copy
	} else {
		backtrace.Frames = slices.Clone(backtrace.Frames)
	}
	w.readReferents(w.snapshot, backtrace.Frames)
	thread.Backtrace, w.room = backtrace, w.room-len(backtrace.Frames)
	if w.share {
		w.kept = append(w.kept, backtrace)
	}
}

// describeHaskell names the closures that frames refer to and that TVars hold.
func (s *space) describeHaskell() {
	c := s.haskell
	if c == nil {
		return
	}
	s.locateAll(c.locations)
	for _, r := range c.referents {
		r.frame.ReferentCode = c.locations[r.code]
	}
	for i, from := range c.snapshot.Threads {
		thread := &s.process.Haskell.Threads[i]
		for _, tvar := range from.TVars {
			thread.TVars = append(thread.TVars, TVar{tvar.Address, s.constructorAt(tvar.Constructor)})
		}
		from.TVars = nil
	}
	c.referents, c.hosted = nil, nil
}

func (s *space) constructorAt(code uint64) string {
	if code == 0 {
		return ""
	}
	if l := s.locationAt(code); len(l.Lines) > 0 && strings.HasSuffix(l.Lines[0].SystemName, "_con_info") && !l.Approximate {
		return l.Name(0)
	}
	return ""
}

// OwnBacktrace returns the thread's backtrace with its own addresses, which Backtrace may lack under [Options.ShareFrames].
func (t *HaskellThread) OwnBacktrace() *stack.Backtrace {
	c := t.copied
	if c == nil {
		return &t.Backtrace
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	own := t.parked.Backtrace(c.walker, make([]stack.Frame, 0, len(t.Frames)), len(t.Frames))
	own.Incomplete = t.Incomplete
	for i := range own.Frames {
		own.Frames[i].Location = t.Frames[i].Location
	}
	eachReferent(c.snapshot, own.Frames, func(r referent) { r.frame.ReferentCode = c.locations[r.code] })
	return &own
}

// Groups returns the threads that have the same calls, cost centres and kind of wait, and are stuck or not alike.
// Each thread is in one group, and the groups are in the order of their first threads.
func (h *Haskell) Groups() [][]*HaskellThread {
	type traits struct {
		blockedIn, costCentres string
		stuck, onThread        bool
	}
	return fold.Threads(h.Threads, func(t *HaskellThread) (*stack.Backtrace, traits) {
		found := traits{blockedIn: t.BlockedIn, stuck: t.Stuck, onThread: t.OSThread != 0}
		if len(t.CostCentres) > 0 {
			found.costCentres = fmt.Sprint(t.CostCentres)
		}
		return &t.Backtrace, found
	})
}
