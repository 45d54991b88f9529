package collector

import (
	"time"

	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/stack"
)

// harvestInterval is the longest that a recording goes without naming its stacks and freeing what has gone cold.
const harvestInterval = 30 * time.Second

// counted is a tally with what its ids stand for.
type counted struct {
	kernel.Tally
	stack *takenStack
	owner *owner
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
		case <-c.files.crowded:
		}
		c.harvesting.Lock()
		c.harvest()
		c.harvesting.Unlock()
	}
}

// harvest adds to c.gathered all that has been counted.
func (c *Collector) harvest() {
	if c.closed {
		return
	}
	// What is withdrawn before an epoch ends is out of every walk's reach after it.
	withdrawn := c.files.withdrawCold()
	tallies := c.kernel.NextEpoch(nil)
	tallies = append(tallies, c.receiver.flush()...)
	c.gathered.Add(c.profileOf(c.resolve(tallies)))
	c.files.free(withdrawn)
	c.files.trimSymbols()
	c.receiver.forgetUnused()
	processes := c.processes.forgetUnused()
	c.counters.update(func(s *Stats) { s.Processes = processes })
	c.harvestDue.Reset(harvestInterval)
}

// resolve looks up the stack and owner of each tally, and leaves out those of dropped processes.
func (c *Collector) resolve(tallies []kernel.Tally) []counted {
	all := make([]counted, 0, len(tallies))
	patience := time.Now().Add(describePatience)
	var ownerless int64
	for _, tally := range tallies {
		owner := c.processes.owner(tally.Owner)
		if owner == nil {
			ownerless += int64(tally.Hits)
		} else if c.processes.isKept(owner.process, patience) {
			all = append(all, counted{tally, c.receiver.stack(tally.Stack), owner})
		}
	}
	c.ownerless += ownerless
	c.counters.update(func(s *Stats) {
		s.Lost = c.kernel.Lost() + c.ownerless
		for i := range all {
			s.addSamples(all[i].stack, int64(all[i].Hits))
		}
	})
	return all
}

func (c *Collector) profileOf(all []counted) *stack.Profile {
	profile := &stack.Profile{Types: c.types(), Samples: make([]stack.Sample, len(all))}
	values, width := make([]int64, len(all)*len(profile.Types)), len(profile.Types)
	for i, locations := range c.namer.name(all) {
		owner := all[i].owner
		profile.Samples[i] = stack.Sample{
			Stack: locations, Values: values[i*width : (i+1)*width],
			Process: owner.Name, PID: owner.PID, Thread: owner.ThreadName, TID: owner.TID, Labels: owner.process.labels(),
		}
		profile.Samples[i].Values[all[i].Event] = int64(all[i].Value)
	}
	return profile
}
