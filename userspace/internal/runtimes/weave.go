package runtimes

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

// largestLoopFrame bounds the last frame of a walk, whose end is not known.
const largestLoopFrame = 16 << 10

// Native is a frame of the native stack, as far as placing runs needs it.
type Native struct {
	// SP is the low half of its stack pointer, so distances from it are taken modulo 2³².
	SP uint32
	// Offset counts if the frame is InRuntime: in the interpreter's file.
	Offset    uint32
	InRuntime bool
	// Elided marks the gap in a deep stack.
	Elided bool
}

// Placement says where a run of script frames stands: in place of a native frame, or else on its leaf side.
type Placement struct {
	Index    int
	Replaces bool
	// Absent leaves the run out.
	Absent bool
}

// Paired is an Interpreter whose runs have no anchors, and one frame of the loop each.
type Paired interface {
	Interpreter
	// Resumes reports whether the code at an offset enters the loop again to go on with the same run.
	Resumes(offset uint64) bool
}

// Place finds the native frame of each run. Both are given leaf first, and the result keeps the order of the runs.
// A run whose frame the walk did not reach stands before the next run that has one, or at the root.
func Place(runs []source.Run, natives []Native, complete bool, build Interpreter) []Placement {
	if paired, ok := build.(Paired); ok {
		var loops int
		switch natives, loops = withoutResumed(natives, paired); {
		case complete && loops == 0:
			return slices.Repeat([]Placement{{Absent: true}}, len(runs))
		case complete && loops > 0 && loops+1 == len(runs):
			// A function that calls back many times keeps the callback's frame between the calls.
			return append([]Placement{{Absent: true}}, place(runs[1:], natives, complete, build)...)
		}
	}
	return place(runs, natives, complete, build)
}

// withoutResumed disowns the loops that have no run of their own. It counts the others, or gives -1 if there is a gap.
func withoutResumed(natives []Native, build Paired) (_ []Native, loops int) {
	natives = slices.Clone(natives)
	for i, native := range natives {
		if !native.InRuntime || !build.IsLoop(uint64(native.Offset)) {
			continue
		}
		if i+1 < len(natives) && natives[i+1].InRuntime && build.Resumes(uint64(natives[i+1].Offset)) {
			natives[i].InRuntime = false
		} else {
			loops++
		}
	}
	if slices.ContainsFunc(natives, func(n Native) bool { return n.Elided }) {
		return natives, -1
	}
	return natives, loops
}

func place(runs []source.Run, natives []Native, complete bool, build Interpreter) []Placement {
	indexes := make([]int, len(runs))
	if slices.ContainsFunc(runs, func(run source.Run) bool { return run.Anchor != 0 }) {
		placeByAnchor(indexes, runs, natives, build)
	} else {
		placeByCount(indexes, natives, complete, build)
	}
	placements, next := make([]Placement, len(runs)), len(natives)
	gap := slices.IndexFunc(natives, func(n Native) bool { return n.Elided })
	for i, index := range slices.Backward(indexes) {
		if index >= 0 {
			placements[i], next = Placement{Index: index, Replaces: true}, index
			continue
		}
		if gap >= 0 && gap < next && (i == 0 || slices.Max(indexes[:i]) < gap) {
			next = gap
		}
		placements[i] = Placement{Index: next}
	}
	return placements
}

// placeByAnchor gives each run the interpreter's frame that holds its anchor, or -1. A run that broke off before its
// anchor gets the next frame of the loop.
func placeByAnchor(indexes []int, runs []source.Run, natives []Native, build Interpreter) {
	from := 0
	for i, run := range runs {
		indexes[i] = -1
		for j := from; j < len(natives); j++ {
			if !natives[j].InRuntime {
				continue
			}
			size := uint32(largestLoopFrame)
			if j+1 < len(natives) && !natives[j+1].Elided {
				size = natives[j+1].SP - natives[j].SP
			}
			if run.Anchor == 0 && build.IsLoop(uint64(natives[j].Offset)) || run.Anchor != 0 && uint32(run.Anchor)-natives[j].SP < size {
				indexes[i], from = j, j+1
				break
			}
		}
	}
}

// placeByCount pairs runs with the frames of the interpreter's loop: from the leaf, and past a gap from the root.
func placeByCount(indexes []int, natives []Native, complete bool, build Interpreter) {
	var loops []int
	beforeGap := -1
	for j, native := range natives {
		if native.Elided {
			beforeGap = len(loops)
		} else if native.InRuntime && build.IsLoop(uint64(native.Offset)) {
			loops = append(loops, j)
		}
	}
	if beforeGap < 0 {
		// The innermost loop may have yet to link its frame, or have unlinked it.
		if complete && len(loops) == len(indexes)+1 {
			loops = loops[1:]
		}
		// A runtime that pushes a frame before it calls the loop can have one run more.
		if complete && len(loops) > 0 && len(loops)+1 == len(indexes) {
			indexes[0], indexes = -1, indexes[1:]
		}
		beforeGap = len(loops)
	}
	for i := range indexes {
		switch fromRoot := len(loops) - (len(indexes) - i); {
		case i < beforeGap:
			indexes[i] = loops[i]
		case fromRoot >= beforeGap:
			indexes[i] = loops[fromRoot]
		default:
			indexes[i] = -1
		}
	}
}

// Weave returns native frames with runs of script frames in their places.
func Weave[Frame any](natives []Frame, placements []Placement, appendRun func(woven []Frame, run int) []Frame) []Frame {
	woven, from := make([]Frame, 0, len(natives)+len(placements)), 0
	for run, at := range placements {
		if at.Absent {
			continue
		}
		woven, from = appendRun(append(woven, natives[from:at.Index]...), run), at.Index
		if at.Replaces {
			from++
		}
	}
	return append(woven, natives[from:]...)
}
