package aggregate

import (
	"fmt"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// nameDeferred has the deferred locations named, and adds up the stacks that then read alike.
func (t *Table) nameDeferred() {
	old := t.locations
	if t.options.Name == nil || old.deferred == 0 {
		return
	}
	named := slices.DeleteFunc(slices.Clone(old.list), func(l *stack.Location) bool { return !l.IsDeferred() })
	t.options.Name(named)
	t.locations = locations{addresses: old.addresses}
	moved := make([]uint32, len(old.list))
	for i, location := range old.list {
		if location.IsDeferred() {
			moved[i], named = t.locations.intern(named[0]), named[1:]
		} else {
			moved[i] = t.locations.add(old.keys[i], location)
		}
	}
	t.rebuild(t.asDraft(), moved)
}

// deferredNotes say which files' frames could not be named.
func (t *Table) deferredNotes() (notes []string) {
	if t.options.Name == nil || t.locations.deferred == 0 {
		return nil
	}
	for _, location := range t.locations.list {
		if location.IsDeferred() && len(notes) < maxNotes {
			if note := fmt.Sprintf("Frames in %s have no names, since its excerpt cannot be read.", location.Object.Path); !slices.Contains(notes, note) && !slices.Contains(t.notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}
