package aggregate

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// takeStandIns comes before the table coarsens. Stacks that differ only by address are light, and would be sampled down
// although their function is heavy.
func (t *Table) takeStandIns() {
	if t.options.StandIn != nil && !t.locations.addresses && t.locations.standIns < t.locations.deferred {
		t.replaceDeferred(t.options.StandIn)
	}
}

func (t *Table) nameDeferred() {
	if t.options.Name != nil && t.locations.deferred > 0 {
		t.replaceDeferred(func(locations []*stack.Location) {
			// Why frames have no names matters more than any other note.
			others := t.notes
			t.notes = nil
			for _, note := range slices.Concat(t.options.Name(locations), others) {
				t.addNote(note)
			}
		})
	}
}

// replaceDeferred has the deferred locations replaced, and adds up the stacks that are then the same.
func (t *Table) replaceDeferred(replace func([]*stack.Location)) {
	keys, list := t.locations.restart()
	replaced := slices.DeleteFunc(slices.Clone(list), func(l *stack.Location) bool { return !l.IsDeferred() })
	replace(replaced)
	moved := make([]uint32, len(list))
	for i, location := range list {
		if location.IsDeferred() {
			moved[i], replaced = t.locations.intern(replaced[0]), replaced[1:]
		} else {
			moved[i] = t.locations.add(keys[i], location)
		}
	}
	t.rebuild(t.asDraft(), moved)
}
