// Package collector takes whole stacks on perf events, and gives them as profiles. It is the library form of
// "stackweave record", and needs the same privileges.
package collector

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/doctor"
	"github.com/stackweave/stackweave/userspace/internal/excerpt"
	"github.com/stackweave/stackweave/userspace/internal/finish"
	"github.com/stackweave/stackweave/userspace/internal/namecache"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/source/bpf"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	defaultMemoryLimit = 1 << 30
	defaultMaxSpans    = 50_000
)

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
	// Frequency asks for this many samples a second on each CPU, and Period for one stack in this many events,
	// or for alloc and heap in this many bytes.
	Frequency int
	Period    uint64
	// ByThread keeps the threads of a process apart.
	ByThread bool
	Haskell  HaskellOptions
	// Runtimes names the runtimes whose script frames are shown, such as "python". The default is all, and "none"
	// gives native stacks.
	Runtimes []string
	// Fallback lets a recording go on without BPF, from perf's copies of the stack, where the kernel refuses the
	// programs. The profile's notes then say what is missing. The event "crash" is then never hit.
	Fallback bool
	// Weight is "argN", from arg1, or "retval": each hit of a probe then has the value of that argument, or of a
	// uretprobe's result. Its unit is bytes, unless ":count" or ":nanoseconds" follows.
	Weight string
	// MinBlock leaves shorter sleeps out of off-cpu and wall.
	MinBlock time.Duration
	// Wakers splits off-cpu and wall by the stack that ended each sleep, and tells the run queue from sleep. It takes
	// the stack of any process in our PID namespace that wakes a recorded one.
	Wakers bool
	// MemoryOf narrows alloc and heap to the processes that it lists and those that they start. It is called many times a
	// second, from several goroutines.
	MemoryOf func() []int
	// Warn is told, before it begins, of what will slow the recorded processes much. The default is a note in the profile.
	Warn func(string)
	// Trace is given the stacks one by one, several times a second, besides their being counted. It holds up Flush and
	// Stop while it runs, and must call neither.
	Trace func([]Event)
	// Crashed is told of each hit of the event "crash", before the Flush that counts it returns. It must call neither
	// Flush nor Stop.
	Crashed func(Event)

	// Label gives a process's labels, or has it dropped. It is called again if the process changes its program, name
	// or cgroup, but never twice at once.
	Label func(Process) (labels map[string]string, keep bool)
	// MemoryLimit bounds the bytes of tables and symbols, of which the coldest are evicted. The default is 1 GiB.
	MemoryLimit int64
	// MaxSpans bounds the spans of distributed traces that a profile keeps apart. The default is 50,000.
	MaxSpans int
	// MayRepeat lets a profile have several samples that differ only in their values, which saves adding them up.
	MayRepeat bool
	// NameCache and Excerpts are for Stackweave's agent. With Excerpts, a profile may have deferred locations.
	NameCache *namecache.Cache
	Excerpts  *excerpt.Store
	// DebugDirs are searched for debug files before /usr/lib/debug.
	DebugDirs []string
	// DebuginfodWait is how long naming may wait, in all, for the servers in $DEBUGINFOD_URLS.
	DebuginfodWait time.Duration
}

// Collector is a recording in progress. Its methods are safe for concurrent use.
//
// Three goroutines do its work. The receiver empties the source, the finisher walks and weaves, and whoever holds
// harvesting names and adds up. A harvest waits for the other two, which therefore never take that lock.
type Collector struct {
	options  Options
	events   []*trigger.Event
	runtimes runtimes.List
	// cgroup is Options.Cgroup, or nil.
	cgroup *os.File

	source source.Source
	// kernel is the source, unless that is perf. withoutBPF then says so.
	kernel     *bpf.Kernel
	withoutBPF string

	files     *naming.Files
	processes *processes
	receiver  *receiver
	counters  counters
	timed     timedRecords
	notes     notes

	// harvesting guards what follows.
	harvesting sync.Mutex
	// stopSampling is nil before the start and after Stop.
	stopSampling   func() error
	namer          *naming.Namer
	gathered       *aggregate.Table
	since, stopped time.Time
	lostAtFlush    int64
	thinnedAtFlush int64
	lostHere       int64
	sleeps         sleeps
	memory         memory
	green          greenWaits
	// closed is set once the source is.
	closed bool

	harvestSoon chan struct{}
	harvestDue  *time.Timer
	quit        chan struct{}
	background  sync.WaitGroup
	closing     sync.Once
}

// Start begins a recording. If a privilege or a kernel feature is missing, the error names it and the remedy.
func Start(options Options) (_ *Collector, err error) {
	options.MemoryLimit = cmp.Or(options.MemoryLimit, defaultMemoryLimit)
	c := &Collector{options: options, harvestSoon: make(chan struct{}, 1), quit: make(chan struct{})}
	if err := c.checkOptions(); err != nil {
		return nil, err
	}
	config := c.kernelConfig()
	if err = doctor.RequireSafeKernel(); err == nil {
		c.kernel, err = bpf.Load(config)
	}
	switch {
	case err == nil:
		c.listenTo(c.kernel, c.kernel)
		err = c.beginInKernel()
	case options.Fallback && !c.memory.wanted():
		err = c.beginWithoutBPF(doctor.Explain(err))
	default:
		err = doctor.Explain(err)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// checkOptions refuses what no source could make sense of.
func (c *Collector) checkOptions() (err error) {
	o := &c.options
	if o.MaxSpans < 0 {
		return errors.New("a limit on spans must be positive")
	}
	if c.events, err = trigger.Parse(o.Events, trigger.Settings{Frequency: o.Frequency, Period: o.Period, Weight: o.Weight}); err != nil {
		return err
	}
	if c.runtimes, err = all.List.Only(o.Runtimes); err != nil {
		return err
	}
	if err = cmp.Or(c.sleeps.check(c), c.memory.check(c), c.green.check(c)); err != nil {
		return err
	}
	if o.PIDs, err = processesOf(o.PIDs); err != nil || o.Cgroup == "" {
		return err
	}
	c.cgroup, err = openCgroup(o.Cgroup)
	return err
}

// listenTo starts the stages after a source. walker is nil unless the source is one.
func (c *Collector) listenTo(samples source.Source, walker source.Walker) {
	o := &c.options
	c.source, c.gathered = samples, c.newGathered()
	c.files = naming.NewFiles(naming.Options{
		Mirror: samples, Walker: walker, Runtimes: c.runtimes, Recognised: c.noteBuild, Limit: o.MemoryLimit, Names: o.NameCache,
		Excerpts: o.Excerpts, Symbols: symbolize.Options{DebugDirs: o.DebugDirs, Debuginfod: symbolize.NewDebuginfod(o.DebuginfodWait)},
	})
	c.files.LoadVDSO()
	c.processes = newProcesses(samples, c.files, o.Label)
	c.namer = naming.NewNamer(c.files, o.forRuntimes())
	c.receiver = newReceiver(c, &finish.Finisher{Files: c.files, Runtimes: c.runtimes, Options: o.forRuntimes(), Walker: walker})
	c.harvestDue = time.NewTimer(c.untilHarvest())
	c.background.Go(c.harvestWhenDue)
}

// Stop ends the sampling. What has been sampled is still there for Flush.
func (c *Collector) Stop() error {
	c.harvesting.Lock()
	defer c.harvesting.Unlock()
	if c.stopSampling == nil {
		return nil
	}
	c.stopped, c.sleeps.end = time.Now(), bpf.Now()
	err := c.stopSampling()
	c.stopSampling = nil
	return err
}

// Shrink frees the symbols and names of all files. They are read again as they are needed.
func (c *Collector) Shrink() {
	c.harvesting.Lock()
	defer c.harvesting.Unlock()
	if !c.closed {
		c.files.DropSymbols()
	}
}

// Close stops the recording and frees all that it holds.
func (c *Collector) Close() error {
	err := c.Stop()
	c.closing.Do(func() {
		if _ = c.cgroup.Close(); c.source == nil {
			return
		}
		close(c.quit)
		c.background.Wait()
		c.harvesting.Lock()
		defer c.harvesting.Unlock()
		c.green.close()
		err = errors.Join(err, c.closeSource())
		c.processes.close()
	})
	return err
}

// closeSource needs harvesting. It leaves the processes, whose JIT code may yet be named.
func (c *Collector) closeSource() error {
	if c.closed {
		return nil
	}
	c.counters.live.Lock()
	c.closed = true
	c.counters.live.Unlock()
	c.receiver.close()
	if c.processes.describer != nil {
		c.processes.describer.close()
	}
	c.files.Close()
	c.namer.Close()
	return c.source.Close()
}
