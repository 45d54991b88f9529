package collector

import (
	"maps"
	"sync"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Stats describe a recording since its start. The counts of samples are as of the last Flush, or a little later.
type Stats struct {
	// Samples counts the stacks in profiles. Of those, InUserSpace were handed over, and Incomplete end early.
	Samples, InUserSpace int64
	Incomplete           map[stack.Reason]int64
	// Lost counts the samples that are in no profile, because the kernel had nowhere to put them.
	Lost int64
	// Discarded counts the samples of processes that Label dropped, which were taken before the kernel was told.
	Discarded int64
	// Thinned counts the hits that got no stack of their own for lack of budget. Other stacks stand for them.
	Thinned int64
	// Limited counts the samples whose context was past a limit, and lost a value or all its labels.
	Limited int64
	// Walks is the number of walks that the kernel has begun, up to this moment.
	Walks int64
	// TableBytes is the size of the tables in the kernel, and MapBytes of all maps, with the room for tables.
	TableBytes, MapBytes int64
	// SymbolBytes estimates the memory that holds symbols and names.
	SymbolBytes      int64
	Files, Processes int
	// Evictions counts the tables and symbols that the memory limit pushed out.
	Evictions int64
	// GHCVersions gives the version of GHC, such as "9.4.8", for the first sampled files that hold its runtime, by path.
	GHCVersions map[string]string
}

// counters holds the Stats that are kept up to date, not looked up.
type counters struct {
	mutex sync.Mutex
	stats Stats
	// live keeps Close from unloading the kernel's side under Stats.
	live sync.Mutex
}

func (c *counters) update(change func(*Stats)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change(&c.stats)
}

func (c *counters) read() Stats {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	stats := c.stats
	stats.Incomplete, stats.GHCVersions = maps.Clone(stats.Incomplete), maps.Clone(stats.GHCVersions)
	return stats
}

func (s *Stats) addSamples(taken *takenStack, hits int64) {
	s.Samples += hits
	if taken.inUserSpace {
		s.InUserSpace += hits
	}
	if taken.Incomplete != "" {
		if s.Incomplete == nil {
			s.Incomplete = map[stack.Reason]int64{}
		}
		s.Incomplete[taken.Incomplete] += hits
	}
}

// Stats never waits for a Flush.
func (c *Collector) Stats() Stats {
	stats := c.counters.read()
	c.counters.live.Lock()
	defer c.counters.live.Unlock()
	usage := c.files.Usage()
	stats.Files, stats.TableBytes, stats.SymbolBytes = int(usage.Files), usage.TableBytes, usage.SymbolBytes
	stats.Evictions = usage.Evictions
	if !c.closed {
		counts := c.source.Counts()
		stats.Walks, stats.MapBytes = counts.Walks, counts.MapBytes
	}
	return stats
}
