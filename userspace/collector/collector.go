// Package collector takes whole stacks on perf events, and gives them as profiles. It is the library form of
// "stackweave record", and needs the same privileges.
package collector

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/doctor"
	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/internal/launch"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
)

const defaultMemoryLimit = 1 << 30

// Options say what to record. The zero value samples the CPU time of everything in our PID namespace and below it.
type Options struct {
	// PIDs and Command narrow the recording to these processes and to those that they start from then on.
	PIDs []int
	// Command is started by Start, and is recorded from its first instruction. The caller waits for it.
	Command *exec.Cmd
	// Cgroup narrows the recording to a cgroup v2 and those below it. It is a directory, or a path in the hierarchy.
	Cgroup string
	// Names narrows the recording to the processes that have one of these names at the time of a sample.
	Names []string

	// Events are spelt as perf spells them. The default is cpu-clock.
	Events []string
	// Frequency asks for this many samples a second on each CPU, and Period for one stack in this many events.
	Frequency int
	Period    uint64
	// ByThread keeps the threads of a process apart.
	ByThread bool
	Haskell  HaskellOptions
	// Weight is "argN", from arg1: each hit of a probe then has the value of that argument. Its unit is bytes, unless
	// ":count" or ":nanoseconds" follows.
	Weight string
	// MinBlock leaves shorter sleeps out of off-cpu and wall.
	MinBlock time.Duration
	// Trace is given the stacks one by one, several times a second, besides their being counted. It holds up Flush and
	// Stop while it runs, and must call neither.
	Trace func([]Event)

	// Label gives a process's labels, or has it dropped. It is called again if the process changes its program, name
	// or cgroup, but never twice at once.
	Label func(Process) (labels map[string]string, keep bool)
	// MemoryLimit bounds the bytes of tables and symbols, of which the coldest are evicted. The default is 1 GiB.
	MemoryLimit int64
	// DebugDirs are searched for debug files before /usr/lib/debug.
	DebugDirs []string
	// DebuginfodWait is how long naming may wait, in all, for the servers in $DEBUGINFOD_URLS.
	DebuginfodWait time.Duration
}

// Collector is a recording in progress. Its methods are safe for concurrent use.
type Collector struct {
	options  Options
	events   []*trigger.Event
	kernel   *kernel.Kernel
	attached io.Closer
	// cgroupDirectory is where Options.Cgroup was found.
	cgroupDirectory string

	files     *files
	processes *processes
	receiver  *receiver
	namer     *namer
	counters  counters
	timeline  timeline

	// harvesting guards what follows.
	harvesting     sync.Mutex
	gathered       gathering
	since, stopped time.Time
	lostAtFlush    int64
	thinnedAtFlush int64
	lostHere       int64
	sleeps         sleeps
	closed         bool

	harvestSoon chan struct{}
	harvestDue  *time.Timer
	quit        chan struct{}
	background  sync.WaitGroup
}

// Start begins a recording. If a privilege or a kernel feature is missing, the error names it and the remedy.
func Start(options Options) (*Collector, error) {
	options.MemoryLimit = cmp.Or(options.MemoryLimit, defaultMemoryLimit)
	events, err := trigger.Parse(options.Events, trigger.Settings{Frequency: options.Frequency, Period: options.Period, Weight: options.Weight})
	if err != nil {
		return nil, err
	}
	c := &Collector{options: options, events: events, harvestSoon: make(chan struct{}, 1), quit: make(chan struct{})}
	if err := c.load(); err != nil {
		return nil, err
	}
	if err := c.begin(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// load readies the kernel and what listens to it.
func (c *Collector) load() (err error) {
	if err := doctor.Gate(); err != nil {
		return err
	}
	config, err := c.kernelConfig()
	if err != nil {
		return err
	}
	c.options.Haskell.configure(&config)
	if cgroup := config.Filter.Cgroup; cgroup != nil {
		defer func() { _ = cgroup.Close() }()
	}
	if c.kernel, err = kernel.Load(config); err != nil {
		return doctor.Explain(err)
	}
	reader, err := c.kernel.NewReader()
	if err != nil {
		return errors.Join(err, c.kernel.Close())
	}
	c.files = newFiles(c.kernel, &c.options, &c.counters)
	c.processes = newProcesses(c.kernel, c.files, c.options.Label)
	c.namer = newNamer(c.files, c.options.Haskell)
	c.receiver = newReceiver(c, reader)
	c.harvestDue = time.NewTimer(c.untilHarvest())
	c.background.Go(c.harvestWhenDue)
	return nil
}

// begin marks the targets and attaches the triggers.
func (c *Collector) begin() error {
	if err := c.files.loadVDSO(); err != nil {
		return err
	}
	for _, pid := range c.options.PIDs {
		if err := c.addTarget(pid); err != nil {
			return err
		}
	}
	if c.options.Command == nil {
		return c.attach()
	}
	return launch.Held(c.options.Command, func(pid int) error {
		c.files.preload(pid)
		c.kernel.AddTarget(pid)
		return c.attach()
	})
}

// Stop ends the sampling. What has been sampled is still there for Flush.
func (c *Collector) Stop() error {
	c.harvesting.Lock()
	defer c.harvesting.Unlock()
	if c.attached == nil {
		return nil
	}
	c.stopped, c.sleeps.end = time.Now(), kernel.Now()
	err := c.attached.Close()
	c.attached = nil
	return err
}

// Flush returns the stacks that were taken since the last Flush, with their names.
func (c *Collector) Flush() *stack.Profile {
	c.harvesting.Lock()
	defer c.harvesting.Unlock()
	end := cmp.Or(c.stopped, time.Now())
	c.harvest()
	profile := c.gathered.take()
	c.processes.nameLateJIT(profile.Samples)
	profile.Types, profile.Start, profile.Duration = c.types(), c.since, end.Sub(c.since)
	if lost := c.counters.read().Lost; lost > c.lostAtFlush {
		profile.Notes = append(profile.Notes, fmt.Sprintf("%d samples were lost.", lost-c.lostAtFlush))
		c.lostAtFlush = lost
	}
	if thinned := c.counters.read().Thinned; thinned > c.thinnedAtFlush {
		profile.Notes = append(profile.Notes, fmt.Sprintf(thinnedNote, thinned-c.thinnedAtFlush))
		c.thinnedAtFlush = thinned
	}
	profile.Notes = append(profile.Notes, c.receiver.finisher.comparison.notes()...)
	c.since = end
	return profile
}

func (c *Collector) types() []stack.SampleType {
	types := make([]stack.SampleType, len(c.events))
	for i, event := range c.events {
		types[i] = event.Type
	}
	return types
}

// Close stops the recording and frees all that it holds.
func (c *Collector) Close() error {
	err := c.Stop()
	c.harvesting.Lock()
	wasClosed := c.closed
	c.counters.live.Lock()
	c.closed = true
	c.counters.live.Unlock()
	c.harvesting.Unlock()
	if wasClosed {
		return nil
	}
	close(c.quit)
	c.background.Wait()
	c.receiver.close()
	c.processes.close()
	c.files.close()
	c.namer.close()
	return errors.Join(err, c.kernel.Close())
}
