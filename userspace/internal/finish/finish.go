// Package finish turns a source's stack into one that is ready for names. It walks what was handed over, and weaves in
// the script frames, which it names at once since their process may soon be gone.
package finish

import (
	"slices"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

const (
	// maxWalkedFrames is MAX_DEPTH in bpf/core/walk.h.
	maxWalkedFrames = 1 << 17
	keptFrameBuffer = 512
)

// Finisher must not be used by two goroutines at once, but for Notes.
type Finisher struct {
	Files    *naming.Files
	Runtimes runtimes.List
	Options  runtimes.Options
	// Walker is taught the rules that had to be derived. It may be nil.
	Walker source.Walker

	cache unwind.Cache
	// walks counts those that have used the cache, and recentWalks those of this epoch.
	walks, recentWalks int

	frames     []stack.Frame
	shapes     map[source.Frame]shape
	comparison comparison
}

// walked is a stack with the low half of each frame's stack pointer.
type walked struct {
	naming.Stack
	pointers []uint32
}

// Needed reports whether a stack has anything to finish.
func Needed(s *source.Stack) bool { return s.Snapshot != nil || s.Script != nil }

// Finish may be called again for the same stack, as when a file has become readable.
func (f *Finisher) Finish(s *source.Stack, process *naming.Process) naming.Stack {
	scripts := &scripts{Finisher: f, Script: s.Script, process: process}
	scripts.readCopied()
	result := scripts.nameFrames(s)
	if s.Snapshot == nil {
		return scripts.weave(result)
	}
	space := &space{Snapshot: s.Snapshot, scripts: scripts}
	own := f.walkSnapshot(space, s, &result)
	if !s.HandedOver {
		f.comparison.add(&result.Stack, &own.Stack)
		return scripts.weave(result)
	}
	if s.Snapshot.Live != 0 {
		scripts.walkChains(space)
	}
	return scripts.weave(own)
}

// walkSnapshot is given what the kernel has made of the same stack.
func (f *Finisher) walkSnapshot(space *space, s *source.Stack, inKernel *walked) walked {
	// The kernel has named its script frames at the sample's own moment, and their objects may have moved since.
	if s.HandedOver && len(inKernel.Scripts) > 0 {
		if own := f.resume(space, inKernel); own.Incomplete == "" {
			f.needTables(space, false)
			return own
		}
	}
	own := walked{Stack: naming.Stack{KernelDepth: s.KernelDepth}}
	own.appendPart(inKernel, 0, s.KernelDepth)
	backtrace := f.walk(space, source.Position{Registers: s.Snapshot.Registers}, &own)
	cutShort := own.Incomplete == stack.StackCopyEnded
	if cutShort && f.followCallers(space, backtrace, &own) {
		own.Incomplete = ""
	}
	own.elide()
	// The kernel reads the stack itself, not a copy, and so may have come further.
	if own.Incomplete == stack.StackCopyEnded && s.HandedOver && len(own.Frames) <= len(inKernel.Frames) {
		own = f.resume(space, inKernel)
	}
	f.needTables(space, cutShort)
	return own
}

// needTables takes a thread that was there at the start to be one that will switch, perhaps thousands of times a second.
func (f *Finisher) needTables(space *space, cutShort bool) {
	for _, file := range space.visited {
		f.Files.NeedTable(file, cutShort || space.Live != 0)
	}
}

// EndEpoch frees what a flood of hand-overs has left in the cache, once the kernel has the tables and the flood is over.
func (f *Finisher) EndEpoch() {
	const ebb = 16
	if f.recentWalks*ebb < f.walks {
		f.cache, f.walks = unwind.Cache{}, 0
	}
	f.recentWalks = 0
}

// walk adds the frames from a position on. What it returns is valid until the next walk.
func (f *Finisher) walk(space *space, from source.Position, into *walked) []stack.Frame {
	f.walks, f.recentWalks = f.walks+1, f.recentWalks+1
	options := unwind.Options{
		MaxFrames: maxWalkedFrames, FromCall: from.FromCall, Cache: &f.cache, Frames: f.frames, CostCentres: f.Options.CostCentres,
	}
	if f.Walker != nil {
		options.Derived = func(site uint64, _ unwind.Mapping, rule unwindtables.Rule) {
			_ = f.Walker.Learn(space.CodeFrame(site), rule)
		}
	}
	backtrace := unwind.Walk(from.Registers, space, options)
	if cap(backtrace.Frames) <= keptFrameBuffer {
		f.frames = backtrace.Frames
	}
	into.Frames, into.pointers = slices.Grow(into.Frames, len(backtrace.Frames)), slices.Grow(into.pointers, len(backtrace.Frames))
	for i := range backtrace.Frames {
		into.Frames = space.encode(&into.Stack, backtrace.Frames, i)
		into.fillPointers(uint32(backtrace.Frames[i].SP))
	}
	into.Incomplete = backtrace.Incomplete
	return backtrace.Frames
}

// resume goes on from where the kernel stopped. A runtime that makes frames of its own kinds has more state than the
// kernel passes on.
func (f *Finisher) resume(space *space, inKernel *walked) walked {
	stopped := *inKernel
	stopped.Incomplete = stack.StackCopyEnded
	hasState := func(frame source.Frame) bool { return f.Runtimes.Claimant(frame.Kind()) >= 0 }
	if space.Reached == nil || slices.ContainsFunc(stopped.Frames, hasState) {
		return stopped
	}
	var further walked
	f.walk(space, *space.Reached, &further)
	// The kernel has added the frame that it could not step from. A trampoline is named by the byte after.
	last := len(stopped.Frames) - 1
	if len(further.Frames) == 0 || further.Frames[0]-stopped.Frames[last] > 1 {
		return stopped
	}
	whole := walked{Stack: naming.Stack{KernelDepth: stopped.KernelDepth, Incomplete: further.Incomplete}}
	whole.appendPart(inKernel, 0, last)
	whole.appendPart(&further, 0, len(further.Frames))
	whole.elide()
	return whole
}

func (w *walked) fillPointers(pointer uint32) {
	for len(w.pointers) < len(w.Frames) {
		w.pointers = append(w.pointers, pointer)
	}
}

func (w *walked) appendPart(other *walked, from, to int) {
	for i := from; i < to; i++ {
		if frame := other.Frames[i]; frame.Kind() == source.InScript {
			w.Frames = w.AppendScript(w.Frames, int(frame.Runtime()), other.Scripts[frame.Offset()])
		} else {
			w.Frames = append(w.Frames, frame)
		}
		w.fillPointers(other.pointerAt(i))
	}
}

// pointerAt gives zero where the kernel has sent no pointers, since no chain needs them.
func (w *walked) pointerAt(i int) uint32 {
	if i < len(w.pointers) {
		return w.pointers[i]
	}
	return 0
}

func (w *walked) elide() {
	if len(w.Frames) > source.LeafFrames+source.RootFrames {
		root := len(w.Frames) - source.RootFrames
		w.Frames = slices.Concat(w.Frames[:source.LeafFrames], []source.Frame{source.Elided}, w.Frames[root:])
		w.pointers = slices.Concat(w.pointers[:source.LeafFrames], []uint32{0}, w.pointers[root:])
	}
}
