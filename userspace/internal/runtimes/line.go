package runtimes

import (
	"path"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Function is Code whose positions are line numbers.
type Function struct {
	// File is empty for a function that the runtime has built in.
	Name, File string
	FirstLine  int
}

// Bytes implements Sized.
func (f Function) Bytes() int { return len(f.Name) + len(f.File) }

// Locate spells the frame as "name (file)".
func (f Function) Locate(line uint32) *stack.Location {
	shown := f.Name
	if f.File != "" {
		shown += " (" + path.Base(f.File) + ")"
	}
	return &stack.Location{Kind: stack.Script, Lines: []stack.Line{
		{Function: shown, SystemName: f.Name, File: f.File, StartLine: f.FirstLine, Line: int(line)},
	}}
}

// Fixed is Code that has one location at every position. With none, its frames are hidden.
type Fixed struct{ Location *stack.Location }

// Locate implements Code.
func (f Fixed) Locate(uint32) *stack.Location { return f.Location }
