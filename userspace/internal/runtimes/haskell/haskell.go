// Package haskell knows the layouts of GHC's runtime, from version 8.10 on: stacks, cost centres and threads.
// A walk needs no facts about the program's files: it learns the way from the runtime's own structures.
// bpf/runtime/haskell follows the same steps.
package haskell

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The kinds of frame, as in bpf/runtime/haskell/frames.h. Each has a file and an offset.
const (
	inCode source.FrameKind = source.FirstRuntimeKind + iota
	onStack
	inPlumbing
	atCostCentre
)

var kindOfPart = [...]source.FrameKind{Code: inCode, Return: onStack, Plumbing: inPlumbing}

// Runtime is GHC's. Its walk needs nothing from the file, so it is whole from a program's first instruction.
var Runtime = runtimes.Runtime{
	Name: "haskell", Recognise: recognise, Slow: true,
	Constants: func(o runtimes.Options) map[string]any {
		return map[string]any{"show_cost_centres": o.CostCentres, "show_plumbing": o.Plumbing}
	},
	Allocator: findAllocator, WithoutAllocator: withoutAllocator,
	Scheduler: watchScheduler, Explain: explain,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return &stepper{Walk: w} },
	Kinds:      []source.FrameKind{inCode, onStack, inPlumbing, atCostCentre},
	BadStack:   stack.BadHaskellStack,
	Encode:     encode, Rename: rename, Stitch: stitch,
}

func recognise(file *runtimes.File) (runtimes.Build, error) {
	found := findBuild(file.ELF, func(yield func(start, end uint64) bool) {
		if tables, err := file.Tables(); err == nil {
			tables.Functions()(yield)
		}
	})
	if found == nil {
		return nil, nil
	}
	return found, nil
}

func encode(frames []source.Frame, walked []stack.Frame, i int, in runtimes.Encoder) ([]source.Frame, bool) {
	if walked[i].Haskell == nil {
		return frames, false
	}
	frame, kind := in.DataFrame, atCostCentre
	address := walked[i].PC
	if walked[i].Method != stack.ByCostCentre {
		frame, kind, address = in.CodeFrame, kindOfPart[PartOf(&walked[i])], walked[i].Site()
	}
	switch encoded := frame(address); {
	case encoded.Kind() != source.InFile:
		return append(frames, encoded), true
	case kind == inPlumbing && !in.Options().Plumbing && (i == 0 || PartOf(&walked[i-1]) != Code):
		// Plumbing on top is kept, as it tells that the next frame is not the running code's own.
		return frames, true
	default:
		return append(frames, encoded.As(kind)), true
	}
}

// rename improves on symbols that did not know a frame to be Haskell.
func rename(frame source.Frame, location *stack.Location, file *runtimes.File) *stack.Location {
	if location.Kind == stack.Haskell {
		return location
	}
	if frame.Kind() == atCostCentre && file != nil {
		if centre, err := staticCostCentre(file.ELF, uint64(frame.Offset())); err == nil {
			return locateCostCentre(centre)
		}
	}
	improved := *location
	improved.Kind = stack.Haskell
	return &improved
}
