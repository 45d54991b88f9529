package collector

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/sampler"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/source/bpf"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// One sampled block can be live for so many bytes of the memory limit.
	limitPerBlock, maxBlocks = 1 << 10, 1 << 20
	untrackedNote            = "%d sampled blocks, which stand for %.1f MB, could not be followed to their frees and are not in heap: " +
		"a table was full, or they came from an allocator's own operator new in a process without the sampler."
)

// memory is the state of the events alloc and heap.
type memory struct {
	// alloc and heap are indexes of events, or negative. The event after each counts its objects.
	alloc, heap int
	interval    uint64
	// sampler is the path of the library that the command preloads, or empty.
	sampler string
	// What a command leaves at its exit is what was asked for, so keepsEnded has it in ended until the next flush. Where
	// processes come and go, it is no longer live.
	keepsEnded bool
	ended      []bpf.Block
	own        ownHeaps
	untracked  [2]uint64
}

func (m *memory) wanted() bool { return m.alloc >= 0 || m.heap >= 0 }

func (m *memory) check(c *Collector) error {
	m.alloc = slices.IndexFunc(c.events, func(e *trigger.Event) bool { return e.Kind == trigger.Alloc })
	m.heap = slices.IndexFunc(c.events, func(e *trigger.Event) bool { return e.Kind == trigger.Heap })
	switch o := &c.options; {
	case !m.wanted():
		return nil
	case o.Command == nil && len(o.PIDs) == 0 && o.Cgroup == "" && len(o.Names) == 0 && o.MemoryOf == nil:
		return errors.New("alloc and heap are too dear for the whole machine: give a command, or choose processes")
	case o.Trace != nil:
		return errors.New("alloc and heap are sampled, and cannot be traced: trace uprobe:libc:malloc instead")
	}
	m.interval = c.events[max(m.alloc, m.heap)].Interval
	m.keepsEnded = c.options.Command != nil || len(c.options.PIDs) > 0
	m.own.keepsEnded = m.keepsEnded
	return nil
}

func (m *memory) configure(config *bpf.Config, limit int64) {
	if !m.wanted() {
		return
	}
	config.Programs = append(config.Programs, bpf.AllocatorProgram, bpf.AllocatorReturnProgram)
	config.Allocations = &bpf.AllocationConfig{
		Alloc: m.alloc, Heap: m.heap, Interval: uint32(m.interval), Blocks: uint32(min(limit/limitPerBlock+1, maxBlocks)),
	}
	if m.heap >= 0 {
		config.Programs = append(config.Programs, bpf.HeapEndPrograms...)
	}
}

// preload has the command load the sampler. Beside other processes it cannot, as their probes would see it too.
func (m *memory) preload(o *Options) (err error) {
	if !m.wanted() || len(o.PIDs) > 0 {
		return nil
	}
	if m.sampler, err = sampler.Install(m.interval, o.Period != 0); err != nil {
		return fmt.Errorf("install the sampler of allocations: %w; set CACHE_DIRECTORY to another place for it", err)
	}
	sampler.Preload(o.Command, m.sampler)
	return nil
}

// start begins to probe the allocators.
func (m *memory) start(c *Collector, target trigger.Target) (io.Closer, error) {
	var group trigger.Group
	for _, program := range bpf.HeapEndPrograms {
		if m.heap >= 0 {
			attached, err := c.kernel.Attach(program)
			if err != nil {
				return nil, errors.Join(err, group.Close())
			}
			group = append(group, attached)
		}
	}
	if c.options.MemoryOf != nil {
		target.Processes = c.options.MemoryOf
	}
	warn := c.options.Warn
	if warn == nil {
		warn = c.notes.add
	}
	probes, err := trigger.Allocations{
		Entry: c.kernel.Program(bpf.AllocatorProgram), Return: c.kernel.Program(bpf.AllocatorReturnProgram), Target: target,
		Live: m.heap >= 0, Sampler: m.sampler, Runtimes: c.runtimes, Warn: warn, Follow: m.own.follow,
	}.Attach()
	if err == nil {
		group = append(group, probes)
		err = c.kernel.CountAllocations(true)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("record memory: %w", err), group.Close())
	}
	return trigger.CloserFunc(func() error {
		err := c.kernel.CountAllocations(false)
		m.own.stop()
		return errors.Join(err, group.Close())
	}), nil
}

// live returns the state of the heap. It must come before the flush of the ring, which brings the blocks' stacks.
func (m *memory) live(c *Collector) (tallies []source.Tally) {
	if m.heap < 0 {
		return nil
	}
	live, ended, err := c.kernel.Blocks()
	if err != nil {
		c.notes.add(fmt.Sprintf("Some of the heap is missing: %v.", err))
	}
	if m.keepsEnded {
		m.ended = append(m.ended, ended...)
	}
	for _, b := range slices.Concat(live, m.ended) {
		tallies = append(tallies,
			source.Tally{Stack: b.Stack, Owner: b.Owner, Event: uint32(m.heap), Value: b.Bytes},
			source.Tally{Stack: b.Stack, Owner: b.Owner, Event: uint32(m.heap + 1), Value: b.Objects})
	}
	return tallies
}

// countOnce keeps a sample from being counted again for its objects.
func (m *memory) countOnce(tallies []source.Tally) {
	for i := 0; m.alloc >= 0 && i < len(tallies); i++ {
		if int(tallies[i].Event) == m.alloc+1 {
			tallies[i].Hits = 0
		}
	}
}

// flush notes what a profile lacks, and begins the next.
func (m *memory) flush(c *Collector) {
	if !m.wanted() || c.closed {
		return
	}
	if blocks, bytes := c.kernel.Untracked(); blocks > m.untracked[0] {
		c.notes.add(fmt.Sprintf(untrackedNote, blocks-m.untracked[0], float64(bytes-m.untracked[1])/1e6))
		m.untracked = [2]uint64{blocks, bytes}
	}
	m.own.forget()
	m.ended = nil
}

// withoutSampler leaves our own frames out of a stack of memory.
func withoutSampler(event *trigger.Event, locations []*stack.Location) []*stack.Location {
	if !event.IsMemory() {
		return locations
	}
	return slices.DeleteFunc(slices.Clone(locations), func(l *stack.Location) bool { return l.Object != nil && sampler.Is(l.Object.Path) })
}
