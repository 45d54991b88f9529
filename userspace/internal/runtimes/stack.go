package runtimes

import (
	"os"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Stack is a named stack while runtimes stitch it.
type Stack struct {
	// Entries holds the leaf first. Stitch may remove, insert and replace entries, but not change a Location.
	Entries []Entry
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
}

// AddressNamer names the code of one process that no file backs.
type AddressNamer interface {
	// Locate returns nil, or a location for each address. One that it knows no name for has no lines.
	Locate(addresses []uint64) []*stack.Location
	Close()
}
