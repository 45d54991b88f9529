package haskell

import (
	"cmp"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

type stepper struct {
	runtimes.Walk
	// walker remembers which of the OS thread's Haskell stacks have been walked.
	walker *Walker
}

// Step takes code that has no row, if it is Haskell. Such code keeps its frames in the heap: they come next, and after
// them the scheduler that ran it.
func (w *stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion != runtimes.NoRow {
		return "", false
	}
	frames := w.Frames()
	frame := &(*frames)[len(*frames)-1]
	entry, found := findEntry(w, frame.SP)
	// C without CFI lies just below StgRun's frame too, but has a return address there. LLVM-built Haskell has none.
	if !found || w.ReturnsBelow(entry.bottom) {
		return "", false
	}
	if w.walker == nil {
		w.walker = NewWalker(w, w.Top().FSBase)
	}
	position, err := w.walker.findTop(&entry, &frame.Registers, frame.Exact)
	if inStgRun := err != nil && w.HasFunction(); inStgRun {
		return "", false
	}
	frame.CFA, frame.Method, frame.Haskell = entry.bottom, stack.BySTG, &stack.HaskellFrame{Thread: position.Thread}
	switch {
	case err != nil:
	case w.Options().CostCentres && position.isProfiling():
		*frames, err = w.walker.appendCostCentres((*frames)[:len(*frames)-1], position)
	default:
		*frames, err = w.walker.appendFrames(*frames, position, w.MaxFrames())
	}
	if err != nil {
		return cmp.Or(w.ReadFailure(err), reasonOf(err)), true
	}
	w.NewCaller()
	for r := range stack.RIP + 1 {
		if value, known := entry.caller.Get(r); known && r == stack.RSP {
			w.SetCaller(r, value, 0)
		} else if known {
			w.SetCaller(r, value, entry.savedAt(r))
		}
	}
	return "", true
}
