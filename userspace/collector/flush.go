package collector

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// largeProfile is in samples.
const largeProfile = 1 << 19

// Flush returns the stacks that were taken since the last Flush, with their names.
func (c *Collector) Flush() *stack.Profile { return c.flush(func() {}) }

// Finish is Stop, Flush and Close. It takes less memory, since it frees the ring buffer and the symbols before it makes
// the profile. The profile is good even if there is an error.
func (c *Collector) Finish() (*stack.Profile, error) {
	err := c.Stop()
	profile := c.flush(func() {
		err = errors.Join(err, c.closeSource())
		// A large profile's samples are one allocation, which does not fit in the holes that harvests have left.
		if c.gathered.Rows() > largeProfile {
			debug.FreeOSMemory()
		}
	})
	return profile, errors.Join(err, c.Close())
}

// flush calls gathered once nothing more is needed of the source.
func (c *Collector) flush(gathered func()) *stack.Profile {
	c.harvesting.Lock()
	defer c.harvesting.Unlock()
	end := cmp.Or(c.stopped, time.Now())
	c.sleeps.flushing = true
	profile := c.harvest(true)
	c.sleeps.flushing = false
	c.green.harvest(c, true)
	c.memory.flush(c)
	notes := c.takeNotes()
	if gathered(); profile == nil {
		profile = c.gathered.Last()
	}
	c.processes.nameLate(profile.Samples)
	profile.Types, profile.Start, profile.Duration, profile.Notes = c.types(), c.since, end.Sub(c.since), append(profile.Notes, notes...)
	// Bytes are what is shown, unless the user has asked for more than one thing.
	if c.memory.wanted() && len(c.events) == 2 {
		profile.DefaultEvent = c.events[0].Type.Event
	}
	c.gathered, c.since = c.newGathered(), end
	return profile
}

// takeNotes returns what there is to say of the time since the last flush.
func (c *Collector) takeNotes() (notes []string) {
	if c.kernel == nil {
		notes = append(notes, c.withoutBPF)
	} else if err := c.kernel.RuntimeFailure(); err != nil {
		notes = append(notes, fmt.Sprintf("Some script frames are missing: %v.", err))
	}
	notes = append(notes, c.namer.TakeNotes()...)
	now := c.counters.read()
	if lost := now.Lost - c.lostAtFlush; lost == 1 {
		notes = append(notes, "1 sample was lost.")
	} else if lost > 1 {
		notes = append(notes, fmt.Sprintf("%d samples were lost.", lost))
	}
	if thinned := now.Thinned - c.thinnedAtFlush; thinned > 0 {
		notes = append(notes, fmt.Sprintf(thinnedNote, thinned))
	}
	c.lostAtFlush, c.thinnedAtFlush = max(c.lostAtFlush, now.Lost), now.Thinned
	return append(append(notes, c.receiver.finisher.Notes()...), c.notes.take()...)
}

func (c *Collector) newGathered() *aggregate.Table {
	return aggregate.New(aggregate.Options{Detail: aggregate.Everything, LimitContexts: true, MaxSpans: cmp.Or(c.options.MaxSpans, defaultMaxSpans)})
}

func (c *Collector) types() []stack.SampleType {
	types := make([]stack.SampleType, len(c.events))
	for i, event := range c.events {
		types[i] = event.Type
	}
	return types
}
