package haskell

import (
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

var collecting = stack.NewMarker("GC")

// Part is what a frame is to a Haskell program.
type Part uint8

// The parts.
const (
	// Other is any frame that is shown as it is.
	Other Part = iota
	// Code is Haskell that is running or has called C.
	Code
	// Return is a frame on the STG stack, and Plumbing one of a type that only the runtime pushes.
	Return
	Plumbing
	// Collector is GarbageCollect, or where a parallel or concurrent worker starts.
	Collector
	// Coordinator is scheduleDoGC, whose callees stop the other threads and collect.
	Coordinator
)

// PartOf returns the part of a frame that has been walked in Go, as far as the walk knows it.
func PartOf(frame *stack.Frame) Part {
	switch {
	case frame.Haskell == nil || frame.Method == stack.ByCostCentre:
		return Other
	case frame.Haskell.Collector:
		return Collector
	case frame.Haskell.Closure == "":
		return Code
	case frame.Haskell.Plumbing:
		return Plumbing
	}
	return Return
}

// CollectorDepth returns how many frames of a stack, from its leaf, are the garbage collector's.
func CollectorDepth(parts []Part) (depth int) {
	for i, part := range parts {
		switch part {
		case Collector:
			depth = i + 1
		case Coordinator:
			depth = i
		}
	}
	return depth
}

func stitch(s *runtimes.Stack, options runtimes.Options) {
	parts := make([]Part, len(s.Entries))
	for i := range s.Entries {
		entry := &s.Entries[i]
		if kind := entry.Frame.Kind(); kind != source.InFile {
			parts[i] = Part(max(0, slices.Index(kindOfPart[:], kind)))
		} else if build := runtimes.BuildIn[*Build](entry); build != nil {
			parts[i] = build.PartAt(uint64(entry.Frame.Offset()))
		}
	}
	s.Entries = Stitch(s.Entries, parts, options.Plumbing)
}

// Stitch turns the entries of a stack, leaf first, into what a profile shows. It does so in place.
func Stitch(entries []runtimes.Entry, parts []Part, showPlumbing bool) []runtimes.Entry {
	collection := CollectorDepth(parts)
	// An interrupt of the coordinator is no collection.
	isCollecting := collection > 0 && entries[collection-1].Location.Kind != stack.Kernel
	shown, inCollection := entries[:0], 0
	var previous *stack.Location
	for i, entry := range entries {
		location := entry.Location
		switch {
		case !showPlumbing && isPlumbing(location, parts[i]):
		case i > 0 && parts[i] == Return && parts[i-1] == Code && inOneProcedure(location, previous):
			// About half the time, running code has its own frame on top.
		case len(shown) > 0 && shown[len(shown)-1].Location == location && location.Kind == stack.Marker:
			// A deep stack can be cut short twice in one place.
		default:
			shown = append(shown, entry)
		}
		if previous = location; i < collection {
			inCollection = len(shown)
		}
	}
	if isCollecting {
		return slices.Insert(shown, inCollection, runtimes.Entry{Location: collecting})
	}
	return shown
}

func isPlumbing(location *stack.Location, part Part) bool {
	return part == Plumbing || (part == Code || part == Return) && len(location.Lines) > 0 &&
		strings.HasPrefix(strings.TrimLeft(location.Lines[0].Function, "_"), "stg_")
}

func inOneProcedure(a, b *stack.Location) bool {
	return a.FunctionEnd != 0 && a.FunctionEnd == b.FunctionEnd && a.Object == b.Object
}
