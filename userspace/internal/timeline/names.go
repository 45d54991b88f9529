package timeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// ThreadName names a thread in one printable line.
func ThreadName(thread stack.Thread) string {
	name := cmp.Or(thread.Process, "[unknown]")
	if thread.Name != "" && thread.Name != thread.Process {
		name += "/" + thread.Name
	}
	if thread.TID != 0 {
		name += fmt.Sprintf("-%d", thread.TID)
	}
	return printable.String(name)
}

// Names returns the printable names of a stack, leaf first. It leaves out the kernel's, unless there are no others.
func Names(frames []*stack.Location) []string {
	hasUser := slices.ContainsFunc(frames, func(l *stack.Location) bool { return l.Kind != stack.Kernel && l.Kind != stack.Marker })
	names := []string{}
	for _, location := range frames {
		for i := range location.Depth() {
			if location.Kind != stack.Kernel || !hasUser {
				names = append(names, printable.String(location.Name(i)))
			}
		}
	}
	return names
}

// Labels spells a context in one printable line.
func Labels(context map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(context)) {
		pairs = append(pairs, name+"="+context[name])
	}
	return printable.String(strings.Join(pairs, ", "))
}
