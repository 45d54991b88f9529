package aggregate

import "slices"

// Coarsening is a set of the details that a profile has lost. A note says each, so it lasts wherever the profile goes.
type Coarsening uint8

// The details that can be lost.
const (
	CoarseStacks Coarsening = 1 << iota
	CoarseContexts
	CoarseThreads
	CoarsePIDs
	CoarseProcesses
	AllCoarsening = CoarseProcesses<<1 - 1
)

// coarsenings is in the order of the bits. Stored profiles have these notes, so their wording never changes.
var coarsenings = [...]struct{ name, note string }{
	{"stacks", "Light stacks were sampled down: those that are kept stand for the others too."},
	{"contexts", "There were too many contexts to keep apart: some samples have [rare] for a label's value, or no context."},
	{"threads", "There were too many threads to keep apart: some are counted together as the thread [rare]."},
	{"pids", "There were too many process ids to keep apart: some samples have none."},
	{"processes", "There were too many processes to keep apart: some are counted together as [rare], without their labels."},
}

// CoarseningIn returns what a profile's notes say that it has lost.
func CoarseningIn(notes ...string) (c Coarsening) {
	for bit, coarsening := range coarsenings {
		if slices.Contains(notes, coarsening.note) {
			c |= 1 << bit
		}
	}
	return c
}

// Names returns a word for each detail, such as "threads".
func (c Coarsening) Names() (names []string) {
	for bit, coarsening := range coarsenings {
		if c&(1<<bit) != 0 {
			names = append(names, coarsening.name)
		}
	}
	return names
}

func (c Coarsening) notes() (notes []string) {
	for bit, coarsening := range coarsenings {
		if c&(1<<bit) != 0 {
			notes = append(notes, coarsening.note)
		}
	}
	return notes
}
