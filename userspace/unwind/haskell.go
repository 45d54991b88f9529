package unwind

import (
	"errors"
	"math"

	"github.com/stackweave/stackweave/userspace/internal/ghc"
	"github.com/stackweave/stackweave/userspace/stack"
)

// haskellMemory shows the address space to package ghc.
type haskellMemory struct{ *walk }

func (m haskellMemory) Read(address uint64, into []byte) error { return m.space.Read(address, into) }

func (m haskellMemory) Executable(address uint64) bool {
	_, mapped := m.code(address)
	return mapped
}

// stepHaskell steps code that has no row, if it is Haskell. Such code keeps its frames in the heap: they come next,
// and after them the scheduler that ran it.
func (w *walk) stepHaskell(in *code) (outcome stack.Reason, isHaskell bool) {
	memory := haskellMemory{w}
	entry, found := ghc.FindEntry(memory, w.current.sp())
	if !found || w.calledByHaskell(in, entry.Bottom) {
		return "", false
	}
	if w.haskell == nil {
		w.haskell = ghc.NewWalker(memory, w.top.FSBase)
	}
	frame := w.frame()
	position, err := w.haskell.Locate(&entry, &frame.Registers, w.current.exact)
	if _, _, inStgRun := in.Tables.FunctionAt(in.offset(w.current.site())); err != nil && inStgRun {
		return "", false
	}
	frame.CFA, frame.Method, frame.Haskell = entry.Bottom, stack.BySTG, &stack.HaskellFrame{Thread: position.Thread}
	if err == nil {
		err = w.appendHaskell(position)
	}
	if err != nil {
		return haskellFailure(err), true
	}
	*w.caller = state{}
	for r := range registerCount {
		if value, known := entry.Caller.Get(r); known {
			w.caller.set(r, value, origin(entry.SavedAt(r)))
		}
	}
	w.caller.origins[stack.RSP] = computed
	return "", true
}

func (w *walk) appendHaskell(position ghc.Position) (err error) {
	if w.CostCentres && position.Profiling() {
		w.frames, err = w.haskell.CostCentres(w.frames[:len(w.frames)-1], position)
		return err
	}
	limit := w.MaxFrames
	if limit <= 0 {
		limit = math.MaxInt
	}
	w.frames, err = w.haskell.Frames(w.frames, position, limit)
	return err
}

// calledByHaskell tells C without CFI, which lies just below StgRun's frame too, from LLVM-built Haskell, which
// keeps a frame of its own there. Between the C and that frame is a return address, but it could be a stale one.
func (w *walk) calledByHaskell(in *code, bottom uint64) bool {
	// The last word is the padding that aligns a call.
	for at := w.current.sp(); at+wordSize < bottom; at += wordSize {
		pc, _ := w.word(at)
		if caller, mapped := w.code(pc); mapped && caller.Tables != nil && w.Cache.followsCall(&caller, pc) {
			p := w.Cache.derived(in, w.current.site(), w.current.exact)
			if p.failure != "" {
				return false
			}
			cfa, _, failure := w.evaluate(&p.cfa)
			return failure == "" && cfa < bottom
		}
	}
	return false
}

func haskellFailure(err error) stack.Reason {
	if errors.Is(err, ErrNotCopied) {
		return stack.StackCopyEnded
	}
	return ghc.Reason(err)
}
