package runtimes

import (
	"slices"
	"strings"
	"sync"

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
func BuildIn[B Build](entry *Entry) B { return BuildAmong[B](entry.Found) }

// BuildAmong returns the build of a type among what was found in a file, or the type's zero value.
func BuildAmong[B Build](found []Found) (build B) {
	for i := range found {
		if build, ok := found[i].Build.(B); ok {
			return build
		}
	}
	return build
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

// Hide removes the entries that a function picks. callsScript says that a script frame lies on the entry's leaf side,
// and calledByScript that one lies on its root side, so the entry is not the last. A stack with none stays as it is.
func (s *Stack) Hide(isPlumbing func(index int, callsScript, calledByScript bool) bool) {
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

// FillName gives a name to an entry that has none. renamed keeps the new locations of its file, for stacks to share.
func (e *Entry) FillName(name string, renamed *sync.Map) {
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
