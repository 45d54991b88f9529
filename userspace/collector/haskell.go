package collector

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
)

// HaskellOptions say how Haskell programs are shown.
type HaskellOptions struct {
	// STG shows the STG stack of a program that was built for profiling too, and not its cost-centre stack.
	STG bool
	// Plumbing keeps the frames that are the runtime's own, such as update and catch frames.
	Plumbing bool
}

func (o *Options) forRuntimes() runtimes.Options {
	return runtimes.Options{CostCentres: !o.Haskell.STG, Plumbing: o.Haskell.Plumbing}
}

// noteBuild fills in Stats.GHCVersions.
func (c *Collector) noteBuild(path string, build runtimes.Build) {
	const maxVersions = 256
	found, isHaskell := build.(*haskell.Build)
	if !isHaskell || found.Version == "" {
		return
	}
	c.counters.update(func(s *Stats) {
		if s.GHCVersions == nil {
			s.GHCVersions = map[string]string{}
		}
		if len(s.GHCVersions) < maxVersions {
			s.GHCVersions[path] = found.Version
		}
	})
}
