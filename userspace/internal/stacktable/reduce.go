package stacktable

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// ReducedAddress is what tells a location from others of the same names, where its place in its function does not matter.
func ReducedAddress(location *stack.Location) uint64 {
	switch lines := location.Lines; {
	case len(lines) > 0 && lines[len(lines)-1].Function != "":
		return 0
	case location.FunctionEnd != 0:
		return location.FunctionStart
	}
	return location.Address
}

// Reduce returns a location without its place in its function, and without mangled names.
func Reduce(location *stack.Location) *stack.Location {
	reduced := *location
	reduced.Address, reduced.FunctionStart, reduced.FunctionEnd, reduced.Lines = ReducedAddress(location), 0, 0, slices.Clone(location.Lines)
	for i := range reduced.Lines {
		line := &reduced.Lines[i]
		line.SystemName, line.Line, line.Column = "", 0, 0
	}
	return &reduced
}
