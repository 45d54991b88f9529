// Package stack holds the nouns that the rest of Stackweave shares: frames, backtraces, locations and profiles.
package stack

import (
	"fmt"
	"path"
)

// Kind says what sort of code a location is in.
type Kind uint8

// The kinds of location.
const (
	Native Kind = iota
	Kernel
	Go
	Haskell
	JIT
	// Marker is not code: it stands for [GC], [elided] or [incomplete: reason].
	Marker
	// Script is a function that a runtime has named from its own heap, such as one of Python's.
	Script
)

// Object is an executable segment of an object file, in the addresses that the file states.
type Object struct {
	Path    string
	BuildID string // lower-case hex, or empty
	// Start and Limit bound the segment; Offset is where Start lies in the file.
	Start, Limit, Offset uint64
	// GoBuildID is what "go tool buildid" prints. FileHash is OpenTelemetry's "htlhash" of the file, in lower-case hex.
	// Either may be empty.
	GoBuildID, FileHash string
	// Note is a sentence about what the file holds but could not be read, or empty.
	Note string
	// Excerpt, unless empty, is the id of the file in an agent's history from which the locations are yet to be named.
	Excerpt string
	// StandIns says that each of those locations stands for all the code that has the same functions, and so has no line.
	StandIns bool
}

// Line is one function at a location. A zero field is not known.
type Line struct {
	// Function is the readable name: demangled, with no parameter list, hash or symbol version.
	Function string
	// SystemName is the name as the object file spells it.
	SystemName string
	// Package is the Haskell package that holds the function.
	Package string
	File    string
	Line    int
	Column  int
	// StartLine is where the function is defined.
	StartLine int
}

// Location is a place in code. Locations are shared between stacks and must not be changed.
type Location struct {
	Kind Kind
	// Object is nil for markers and for code that no file backs.
	Object *Object
	// Address is the address that Object states, or the run-time address for kernel and JIT code.
	// In a caller it lies inside the call instruction.
	Address uint64
	// FunctionStart and FunctionEnd bound the function that holds Address. Both are zero if unknown.
	FunctionStart, FunctionEnd uint64
	// Lines holds the innermost inlined function first and the function with the machine frame last.
	// It is empty where no symbol covers Address.
	Lines []Line
	// Approximate marks a Haskell thunk or local function, named by the top-level binding that holds it.
	Approximate bool
}

// NewMarker returns a location that is shown as "[text]".
func NewMarker(text string) *Location {
	return &Location{Kind: Marker, Lines: []Line{{Function: "[" + text + "]"}}}
}

// IsDeferred reports whether the location has only its object and address for now: see Object.Excerpt.
func (l *Location) IsDeferred() bool {
	return l.Object != nil && l.Object.Excerpt != "" && len(l.Lines) == 0
}

// Depth is the number of names that the location shows: one, plus its inlined calls.
func (l *Location) Depth() int { return max(1, len(l.Lines)) }

// Name returns the i-th name, innermost first, as the folded format spells it.
// The text comes from the profiled program: escape it for the place where it is shown.
func (l *Location) Name(i int) string {
	name := ""
	if i < len(l.Lines) {
		name = l.Lines[i].Function
	}
	switch {
	case name == "":
		name = l.place()
	case l.Approximate:
		name += "~"
	}
	if l.Kind == Kernel {
		name += "_[k]"
	}
	return name
}

func (l *Location) place() string {
	address := l.Address
	if l.FunctionEnd != 0 {
		address = l.FunctionStart
	}
	if l.Object == nil || l.Object.Path == "" {
		return fmt.Sprintf("%#x", address)
	}
	return fmt.Sprintf("%s+%#x", path.Base(l.Object.Path), address)
}
