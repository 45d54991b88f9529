package collector

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/doctor"
	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

const (
	sampleProgram = "on_sample"
	// The ring holds about a second of typical hand-overs from a clock, or a burst of 20,000 shallow ones from a probe.
	handOverBytes    = 8 << 10
	smallestRing     = 2 << 20
	largestRing      = 64 << 20
	slotsBesideProbe = 4
	// compareVariable has every stack walked in user space too, and the differences counted.
	compareVariable = "STACKWEAVE_COMPARE_WALKERS"
)

func (c *Collector) kernelConfig() (config kernel.Config, err error) {
	o := &c.options
	config = kernel.Config{
		Programs: []string{sampleProgram}, SlotsPerCPU: 1, RingBytes: smallestRing,
		Filter: kernel.Filter{ByPID: len(o.PIDs) > 0 || o.Command != nil, Names: o.Names, Dropping: o.Label != nil},
		Constants: map[string]any{
			"split_by_thread": o.ByThread, "describe_processes": o.Label != nil, "compare_walkers": os.Getenv(compareVariable) != "",
		},
	}
	for _, event := range c.events {
		if period := event.Type.Period; period > 0 {
			config.RingBytes = max(config.RingBytes, min(largestRing, int(time.Second/period)*runtime.NumCPU()*handOverBytes))
		} else {
			config.RingBytes, config.SlotsPerCPU = largestRing, slotsBesideProbe
		}
	}
	if o.Cgroup != "" {
		config.Filter.Cgroup, err = openCgroup(o.Cgroup)
	}
	return config, err
}

// attach starts the triggers. A command exists by now, but has run nothing.
func (c *Collector) attach() error {
	var group trigger.Group
	for i, event := range c.events {
		if event.Kind != trigger.Sampled {
			return errors.Join(fmt.Errorf("event %q is not supported", event.Type.Event), group.Close())
		}
		attached, err := event.Attach(c.kernel.Program(sampleProgram), trigger.Target{Index: uint8(i)})
		if err != nil {
			return errors.Join(doctor.Explain(err), group.Close())
		}
		group = append(group, attached)
	}
	c.attached, c.since = group, time.Now()
	return nil
}
