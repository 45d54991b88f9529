package collector

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/doctor"
	"github.com/stackweave/stackweave/userspace/internal/launch"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source/bpf"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// The ring holds about a second of typical hand-overs from a clock, or a burst of 20,000 shallow ones from a probe.
	handOverBytes    = 8 << 10
	smallestRing     = 2 << 20
	largestRing      = 64 << 20
	slotsBesideProbe = 4
	// slotsBesideCrash lets a clock interrupt the one other walk.
	slotsBesideCrash = 2
	thinnedNote      = "%d events were over budget and were sampled down: the stacks that were taken stand for them too."
	// compareVariable has every stack walked in user space too, and the differences counted.
	compareVariable = "STACKWEAVE_COMPARE_WALKERS"
)

var programs = map[trigger.Kind]string{
	trigger.Sampled: bpf.CounterProgram, trigger.Wall: bpf.CounterProgram, trigger.Tracepoint: bpf.TracepointProgram,
	trigger.UserProbe: bpf.UserProbeProgram, trigger.KernelProbe: bpf.KernelProbeProgram,
	trigger.Crash: bpf.CrashProgram, trigger.OffCPU: bpf.SwitchProgram,
}

// programFor names the entry point of an event. A clock sets its own rate, and so can do without a budget.
func (c *Collector) programFor(event *trigger.Event) string {
	if event.Type.Period > 0 && c.options.Trace == nil {
		return bpf.ClockProgram
	}
	return programs[event.Kind]
}

func (c *Collector) kernelConfig() bpf.Config {
	o := &c.options
	config := bpf.Config{
		Runtimes: c.runtimes, Options: o.forRuntimes(),
		Native:   o.Command != nil && len(o.PIDs) == 0 && launch.SeemsSelfContained(o.Command.Path),
		Brief:    o.Command != nil,
		Programs: []string{bpf.KeyProgram}, SlotsPerCPU: 1, RingBytes: smallestRing,
		Filter:   bpf.Filter{ByPID: len(o.PIDs) > 0 || o.Command != nil, Names: o.Names, Cgroup: c.cgroup, Dropping: o.Label != nil},
		ByThread: o.ByThread, Describe: o.Label != nil, Tracing: o.Trace != nil, CompareWalkers: os.Getenv(compareVariable) != "",
	}
	for i, event := range c.events {
		config.Events[i] = bpf.EventSetting{Every: event.Every, Worth: event.Worth}
		if !event.IsMemory() && event.Kind != trigger.Parked {
			config.Programs = append(config.Programs, c.programFor(event))
		}
		switch period := event.Type.Period; {
		case period > 0:
			config.RingBytes = max(config.RingBytes, min(largestRing, int(time.Second/period)*runtime.NumCPU()*handOverBytes))
		case event.Kind == trigger.Parked:
		case event.Kind == trigger.Crash:
			config.CrashEvent, config.SlotsPerCPU = i, max(config.SlotsPerCPU, slotsBesideCrash)
		case (event.Kind == trigger.OffCPU || event.Kind == trigger.Wall) && o.Trace == nil:
			// Threads sleep in few places, so most of their stacks have been seen.
			config.RingBytes, config.SlotsPerCPU = max(config.RingBytes, int(min(largestRing, o.MemoryLimit/32))), slotsBesideProbe
		default:
			config.RingBytes, config.SlotsPerCPU = max(config.RingBytes, int(min(largestRing, o.MemoryLimit/8))), slotsBesideProbe
		}
	}
	c.memory.configure(&config, o.MemoryLimit)
	c.sleeps.configure(c, &config)
	return config
}

// beginInKernel marks the targets and attaches the triggers.
func (c *Collector) beginInKernel() error {
	for _, pid := range c.options.PIDs {
		c.kernel.AddTarget(pid)
	}
	if c.options.Command == nil {
		return c.attach()
	}
	if err := c.memory.preload(&c.options); err != nil {
		return err
	}
	return launch.Held(c.options.Command, func(pid int) error {
		c.files.Preload(pid, true)
		c.kernel.AddTarget(pid)
		return c.attach()
	})
}

// canBurst reports whether an event can come faster than user space finishes stacks.
func canBurst(event *trigger.Event) bool {
	return event.Type.Period == 0 && event.Kind != trigger.Crash && event.Kind != trigger.Parked
}

// attach starts the triggers. A command exists by now, but has run nothing.
func (c *Collector) attach() error {
	c.harvesting.Lock()
	defer c.harvesting.Unlock()
	for _, pid := range c.options.PIDs {
		c.files.Preload(pid, slices.ContainsFunc(c.events, canBurst))
	}
	c.green.prepare(c)
	c.kernel.AwaitRuntimes()
	var group trigger.Group
	add := func(attached io.Closer, err error) error {
		if err != nil {
			return errors.Join(doctor.Explain(err), group.Close())
		}
		group = append(group, attached)
		return nil
	}
	prepare := func(path string) { c.files.PreloadProgram(path, true) }
	if c.memory.wanted() {
		if err := add(c.memory.start(c, trigger.Target{Processes: c.recorded(), Prepare: prepare, Note: c.notes.add})); err != nil {
			return err
		}
	}
	if c.sleeps.wanted() {
		if err := add(c.sleeps.start(c)); err != nil {
			return err
		}
	}
	for i, event := range c.events {
		var err error
		switch event.Kind {
		case trigger.OffCPU, trigger.Alloc, trigger.Heap, trigger.Objects:
		case trigger.Parked:
			err = add(c.green.begin(), nil)
		case trigger.Crash:
			err = add(c.kernel.Attach(bpf.CrashProgram))
		default:
			target := trigger.Target{Index: uint8(i), Processes: c.recorded(), Prepare: prepare, Note: c.notes.add}
			err = add(event.Attach(c.kernel.Program(c.programFor(event)), target))
		}
		if err != nil {
			return err
		}
	}
	c.stopSampling, c.since = group.Close, time.Now()
	return nil
}

// hookPrefixes begin the names of the kernel's functions that stand between a hook and our program.
var hookPrefixes = []string{
	"bpf_prog_", "bpf_trace_run", "__bpf_trace_", "__traceiter_", "perf_trace_", "perf_syscall_", "perf_call_bpf_",
}

// withoutHook ends a stack at the place where its event happened.
func withoutHook(event *trigger.Event, locations []*stack.Location) []*stack.Location {
	for event.Kind != trigger.Sampled && len(locations) > 1 && locations[0].Kind == stack.Kernel &&
		runtimes.BeginsWithAny(locations[0].Name(0), hookPrefixes...) {
		locations = locations[1:]
	}
	return withoutSampler(event, locations)
}
