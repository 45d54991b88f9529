package collector

import (
	"errors"
	"io"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/parked"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// greenWaits is the state of the event parked.
type greenWaits struct {
	// event is an index, or negative. sampler is nil until the recording starts.
	event   int
	sampler *parked.Sampler
}

func (g *greenWaits) check(c *Collector) error {
	g.event = slices.IndexFunc(c.events, func(e *trigger.Event) bool { return e.Kind == trigger.Parked })
	if g.event >= 0 && len(c.events) == 1 && c.options.Trace != nil {
		return errors.New("parked is sampled and has no single events, so it cannot be traced")
	}
	return nil
}

// prepare reads the programs of the recorded processes, which takes too long to do once the clock runs.
func (g *greenWaits) prepare(c *Collector) {
	if g.event < 0 {
		return
	}
	o := &c.options
	options := parked.Options{
		Processes: c.narrowed(), Tick: c.events[g.event].Tick, Runtimes: c.runtimes, Options: o.forRuntimes(), Limit: o.MemoryLimit / 8,
		Symbols: symbolize.Options{DebugDirs: o.DebugDirs, Debuginfod: symbolize.NewDebuginfod(o.DebuginfodWait)},
	}
	if c.processes.describer != nil {
		options.Label = c.processes.describer.describeUnsampled
	}
	g.sampler = parked.New(options)
}

// narrowed is recorded with each of the options applied, since no filter in the kernel comes after it.
func (c *Collector) narrowed() func() []int {
	o, recorded := &c.options, c.recorded()
	if recorded == nil {
		return nil
	}
	byPID := len(o.PIDs) > 0 || o.Command != nil
	return func() []int {
		pids := recorded()
		if o.Cgroup != "" && byPID {
			members := proc.ProcessesIn(c.cgroup.Name())
			pids = slices.DeleteFunc(pids, func(pid int) bool { return !slices.Contains(members, pid) })
		}
		return slices.DeleteFunc(pids, func(pid int) bool {
			if len(o.Names) == 0 {
				return false
			}
			name, _ := proc.Name(pid)
			return !slices.ContainsFunc(o.Names, func(wanted string) bool { return proc.IsNamed(name, wanted) })
		})
	}
}

func (g *greenWaits) begin() io.Closer {
	g.sampler.Begin()
	return trigger.CloserFunc(func() error {
		g.sampler.Stop()
		return nil
	})
}

// harvest adds to c.gathered the waits of the processes that have ended, or for a flush those of all.
func (g *greenWaits) harvest(c *Collector, isFlush bool) {
	if g.sampler == nil || c.closed {
		return
	}
	profile, totals := &stack.Profile{Types: c.types()}, g.sampler.Take(isFlush)
	for _, total := range totals {
		total.Values = make([]int64, len(profile.Types))
		total.Values[g.event] = int64(total.Time)
		profile.Samples = append(profile.Samples, total.Sample)
	}
	if isFlush {
		profile.Notes = g.sampler.Notes()
	}
	c.gathered.Add(profile, aggregate.Filter{})
	c.counters.update(func(s *Stats) {
		for _, total := range totals {
			s.addSamples(&takenStack{Stack: naming.Stack{Incomplete: total.Incomplete}, inUserSpace: true}, total.Looks)
		}
	})
}

func (g *greenWaits) close() {
	if g.sampler != nil {
		g.sampler.Close()
	}
}
