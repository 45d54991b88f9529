package runtimes

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Stack is a named stack while runtimes stitch it.
type Stack struct {
	// Entries holds the leaf first. Stitch may remove, insert and replace entries, but not change a Location.
	Entries []Entry
	// spare is memory for Hide, which changes places with that of Entries.
	spare []Entry
}

// Entry is one frame of a Stack.
type Entry struct {
	Frame    source.Frame
	Location *stack.Location
	// Found is what the frame's file holds.
	Found []Found
	// Origin is the entry's index before any stitching, plus one. It is zero in an entry that Stitch has made.
	Origin int
}

// AppendLocations appends the location of each entry.
func AppendLocations(locations []*stack.Location, entries []Entry) []*stack.Location {
	for i := range entries {
		locations = append(locations, entries[i].Location)
	}
	return locations
}

// BuildIn returns the build of a type that an entry's file holds, or the type's zero value.
func BuildIn[B Build](entry *Entry) (build B) {
	for i := range entry.Found {
		if build, ok := entry.Found[i].Build.(B); ok {
			return build
		}
	}
	return build
}

// Process opens the files that a process writes for profilers, even after it has exited.
type Process interface {
	// OpenTemporary opens a file in its /tmp. The pattern's %d is the PID by which it knows itself.
	OpenTemporary(pattern string) (*os.File, error)
	// OpenMapped opens the first file that the live process has mapped as code, and whose path is wanted.
	OpenMapped(wanted func(path string) bool) (*os.File, error)
}

// AddressNamer names the code of one process that no file backs.
type AddressNamer interface {
	// Locate returns nil, or a location for each address. One that it knows no name for has no lines.
	Locate(addresses []uint64) []*stack.Location
	Close()
}

// Scripts returns the indexes of the innermost and the outermost script frame, or -1 for both.
func (s *Stack) Scripts() (leaf, root int) {
	leaf, root = -1, -1
	for i := range s.Entries {
		if s.Entries[i].Frame.Kind() == source.InScript {
			if root = i; leaf < 0 {
				leaf = i
			}
		}
	}
	return leaf, root
}

// Hide removes the entries that a function picks. It is told whether script frames lie on an entry's leaf side, and
// on its root side. A stack with no script frame stays as it is.
func (s *Stack) Hide(isPlumbing func(index int, aboveScript, belowScript bool) bool) {
	leaf, root := s.Scripts()
	if leaf < 0 {
		return
	}
	kept := s.spare[:0]
	for i := range s.Entries {
		if s.Entries[i].Location == nil || !isPlumbing(i, i > leaf, i < root) {
			kept = append(kept, s.Entries[i])
		}
	}
	s.Entries, s.spare = kept, s.Entries
}

// Function returns the name of an entry's outermost function, or "".
func (e *Entry) Function() string {
	if len(e.Location.Lines) == 0 {
		return ""
	}
	return e.Location.Lines[len(e.Location.Lines)-1].Function
}

// BeginsWithAny reports whether a text has one of some prefixes.
func BeginsWithAny(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// Christen gives a name to an entry that has none. renamed keeps the new locations of its file, for stacks to share.
func (e *Entry) Christen(name string, renamed *sync.Map) {
	if len(e.Location.Lines) > 0 {
		return
	}
	named, known := renamed.Load(e.Frame.Offset())
	if !known {
		location := *e.Location
		location.Lines = []stack.Line{{Function: name}}
		named, _ = renamed.LoadOrStore(e.Frame.Offset(), &location)
	}
	e.Location = named.(*stack.Location)
}

// AddressUnwinder is an AddressNamer that has unwind information too.
type AddressUnwinder interface {
	Unwound(address uint64) (Unwound, bool)
}

// Unwound is code that no file backs, as if it were mapped from a file that has its tables.
type Unwound struct {
	Start, End, Offset uint64
	Tables             *unwindtables.File
}
