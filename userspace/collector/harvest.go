package collector

import (
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
)

// harvestInterval is the longest that a recording goes without naming its stacks and freeing what has gone cold.
// It is no usual length of a recording, which would then have two harvests to merge for the sake of its last moment.
const harvestInterval = 40 * time.Second

// tallyKey is what a tally counts.
type tallyKey struct {
	stack, owner uint64
	event        uint32
}

func tallyKeyOf(t source.Tally) tallyKey { return tallyKey{t.Stack, t.Owner, t.Event} }

// counted is the sum of the tallies with one key, and what its ids stand for.
type counted struct {
	key         tallyKey
	hits, value int64
	stack       *takenStack
	owner       *owner
	// waker is nil unless this is a part of a sleep that is split.
	waker *waking
}

func (c *Collector) askForHarvest() {
	select {
	case c.harvestSoon <- struct{}{}:
	default:
	}
}

func (c *Collector) harvestWhenDue() {
	for {
		select {
		case <-c.quit:
			return
		case <-c.harvestDue.C:
		case <-c.harvestSoon:
		case <-c.files.Crowded():
		}
		c.harvesting.Lock()
		c.harvest(false)
		c.harvesting.Unlock()
	}
}

// harvest adds to c.gathered all that has been counted. For a flush it may return the whole profile instead.
func (c *Collector) harvest(isFlush bool) (whole *stack.Profile) {
	if c.closed {
		return nil
	}
	// What is withdrawn before an epoch ends is out of every walk's reach after it.
	withdrawn := c.files.WithdrawCold()
	tallies := c.source.NextEpoch()
	lasting, now := c.sleeps.lasting(c.kernel, c.lostHere)
	tallies = append(tallies, c.memory.live(c)...)
	tallies = append(tallies, c.receiver.flush()...)
	c.memory.countOnce(tallies)
	timed, traced := c.takeTimed(lasting, now)
	all := c.resolve(append(tallies, timed...))
	profile := c.profileOf(all)
	c.trace(traced, all, profile.Samples)
	c.memory.own.harvest(c, profile)
	var limited int64
	if isFlush && c.needsNoSum(profile) {
		whole = profile
	} else {
		c.gathered.Add(profile, aggregate.Filter{Limited: func(sample int) {
			if sample < len(all) {
				limited += all[sample].hits
			}
		}})
	}
	c.green.harvest(c, false)
	c.files.Free(withdrawn)
	if c.receiver.forgetUnused(); !c.stopped.IsZero() && !c.sleeps.wanted() && !c.memory.wanted() {
		c.receiver.forgetUnused() // nothing will be counted again
	}
	processes := c.processes.forgetUnused()
	c.files.TrimSymbols(c.processes.all()...)
	c.counters.update(func(s *Stats) { s.Processes, s.Limited = processes, s.Limited+limited })
	c.harvestDue.Reset(c.untilHarvest())
	return whole
}

// needsNoSum reports whether a harvest can be a profile as it is. Contexts need the sum, which limits them.
func (c *Collector) needsNoSum(profile *stack.Profile) bool {
	return c.options.MayRepeat && c.gathered.Rows() == 0 && !c.memory.wanted() && c.green.sampler == nil &&
		!slices.ContainsFunc(profile.Samples, func(s stack.Sample) bool { return len(s.Context) > 0 })
}

// resolve looks up the stack and owner of each tally, and leaves out those of dropped processes.
func (c *Collector) resolve(tallies []source.Tally) []counted {
	all, indexes := make([]counted, 0, len(tallies)), make(map[tallyKey]int, len(tallies))
	patience := time.Now().Add(describePatience)
	var ownerless, discarded int64
	for _, tally := range tallies {
		key, hits, value := tallyKeyOf(tally), int64(tally.Hits), int64(tally.Value)
		if i, known := indexes[key]; known {
			all[i].hits, all[i].value = all[i].hits+hits, all[i].value+value
		} else if owner := c.processes.owner(tally.Owner); owner == nil {
			ownerless += hits
		} else if c.processes.isKept(owner.process, patience) {
			indexes[key], all = len(all), append(all, counted{key, hits, value, c.receiver.stack(tally.Stack), owner, nil})
		} else {
			discarded += hits
		}
	}
	for i := range all {
		if all[i].stack.split != nil {
			c.resolveWaker(&all[i], patience)
		}
	}
	c.lostHere += ownerless
	counts := c.source.Counts()
	c.counters.update(func(s *Stats) {
		s.Lost, s.Thinned = counts.Lost+c.lostHere, counts.Thinned
		s.Discarded += discarded
		for i := range all {
			s.addSamples(all[i].stack, all[i].hits)
		}
	})
	return all
}

func (c *Collector) profileOf(all []counted) *stack.Profile {
	profile := &stack.Profile{Types: c.types(), Samples: make([]stack.Sample, len(all))}
	values, width := make([]int64, len(all)*len(profile.Types)), len(profile.Types)
	requests := make([]naming.Request, len(all))
	for i := range all {
		// An allocator's frames are told by their names, and a crash is told at once.
		event := c.events[all[i].key.event]
		mayDefer := !event.IsMemory() && event.Kind != trigger.Crash
		requests[i] = naming.Request{Stack: &all[i].stack.Stack, Process: all[i].owner.process.names, Hits: all[i].hits, MayDefer: mayDefer}
	}
	for i, locations := range c.namer.Name(requests) {
		owner := all[i].owner
		if c.events[all[i].key.event].IsMemory() {
			locations = c.runtimes.WithoutAllocator(locations)
		}
		profile.Samples[i] = stack.Sample{
			Stack: withoutHook(c.events[all[i].key.event], locations), Values: values[i*width : (i+1)*width : (i+1)*width],
			Process: owner.Name, PID: owner.PID, Thread: owner.ThreadName, TID: owner.TID,
			Labels: owner.process.labels(), Context: owner.Context,
		}
		profile.Samples[i].Values[all[i].key.event] = all[i].value
	}
	if c.options.Wakers {
		c.addWakers(all, profile.Samples)
	}
	return profile
}
