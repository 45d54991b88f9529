package aggregate

import (
	"fmt"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// nameDeferred has the deferred locations named, and adds up the stacks that then read alike.
func (t *Table) nameDeferred() {
	if t.options.Name == nil || t.locations.deferred == 0 {
		return
	}
	keys, list := t.locations.restart()
	named := slices.DeleteFunc(slices.Clone(list), func(l *stack.Location) bool { return !l.IsDeferred() })
	t.options.Name(named)
	moved := make([]uint32, len(list))
	for i, location := range list {
		if location.IsDeferred() {
			moved[i], named = t.locations.intern(named[0]), named[1:]
		} else {
			moved[i] = t.locations.add(keys[i], location)
		}
	}
	t.rebuild(t.asDraft(), moved)
}

// deferredNotes say which files' frames could not be named.
func (t *Table) deferredNotes(list []*stack.Location) (notes []string) {
	if t.options.Name == nil || t.locations.deferred == 0 {
		return nil
	}
	for _, location := range list {
		if location.IsDeferred() && len(notes) < maxNotes {
			if note := fmt.Sprintf("Frames in %s have no names, since its excerpt cannot be read.", location.Object.Path); !slices.Contains(notes, note) && !slices.Contains(t.notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}
