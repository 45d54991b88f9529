package naming

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// leastUnreadPercent of the samples make a runtime worth a note.
const leastUnreadPercent = 1

// notes counts what a profile's reader should be told about its names.
type notes struct {
	hits      int64
	unread    map[runtimes.Unread]int64
	unclaimed int64
}

// add counts a stack as being in a runtime that is not read, unless the runtime's own map names the process's code.
// A walk can end in such code before it comes to the runtime's file, so the process remembers.
func (n *notes) add(request Request, locations []*stack.Location, unread *runtimes.Unread) {
	n.hits += request.Hits
	if unread != nil {
		request.Process.unread = unread
	}
	if request.Process.unread == nil || request.Process.hasNamedCode {
		return
	}
	if unread != nil || slices.ContainsFunc(locations, func(l *stack.Location) bool { return l.Kind == stack.JIT }) {
		if n.unread == nil {
			n.unread = map[runtimes.Unread]int64{}
		}
		n.unread[*request.Process.unread] += request.Hits
	}
}

// TakeNotes returns sentences about the stacks that were stitched since its last call.
func (n *Namer) TakeNotes() (sentences []string) {
	counted := n.notes
	n.notes = notes{}
	for unread := range maps.Keys(counted.unread) {
		if percent := 100 * counted.unread[unread] / max(1, counted.hits); percent >= leastUnreadPercent {
			sentences = append(sentences, fmt.Sprintf("%d%% of the samples are in %v.", percent, &unread))
		}
	}
	if slices.Sort(sentences); counted.unclaimed > 0 {
		sentences = append(sentences, fmt.Sprintf("%d frames are of a kind that no runtime claims, which is a fault in Stackweave.", counted.unclaimed))
	}
	return sentences
}
