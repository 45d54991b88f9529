package export

import (
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Merger adds up profiles. Samples are one if their stacks, processes, threads, labels and contexts are equal, so clear
// a field, such as PID, to merge over it. It keeps locations and labels of its inputs, and changes none of them.
// The zero value is ready to use.
type Merger struct {
	table *aggregate.Table
}

// Merge returns the sum of some profiles.
func Merge(profiles ...*stack.Profile) *stack.Profile {
	var m Merger
	for _, p := range profiles {
		m.Add(p)
	}
	return m.Profile()
}

// Profile returns the sum so far, which spans the times of all inputs.
func (m *Merger) Profile() *stack.Profile {
	if m.table == nil {
		return new(stack.Profile)
	}
	return m.table.Profile()
}

// Add adds a profile. Its events are matched by name. One that was sampled at two rates is restated in nanoseconds.
// A gauge is not added up: it is that of the profile which ends last, or of those that end together the one added last.
// A total that an int64 cannot hold stays at the largest one.
func (m *Merger) Add(p *stack.Profile) {
	if m.table == nil {
		m.table = aggregate.New(aggregate.Options{Detail: aggregate.Everything, KeepZeros: true})
	}
	m.table.Add(p, aggregate.Filter{})
}
