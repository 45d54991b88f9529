package bpf

import (
	"errors"
	"maps"
	"time"

	"github.com/cilium/ebpf"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// The entry points. A clock has its own, which needs no budget.
const (
	ClockProgram       = "on_sample"
	CounterProgram     = "on_counter"
	TracepointProgram  = "on_tracepoint"
	UserProbeProgram   = "on_uprobe"
	KernelProbeProgram = "on_kprobe"
	CrashProgram       = "on_signal"
	SwitchProgram      = "on_switch"
	WakingProgram      = "on_waking"
	SleepersProgram    = "find_sleepers"
)

const (
	// maxEvents is MAX_EVENTS.
	maxEvents = 16
	// maxHeaps bounds the processes that have sampled blocks.
	maxHeaps = 1 << 13
)

// Config says what to load.
type Config struct {
	// Programs names the entry points that are needed. Verifying one takes milliseconds.
	Programs []string
	// Events is indexed by an event's number, and CrashEvent is the one that CrashProgram counts for.
	Events     [maxEvents]EventSetting
	CrashEvent int
	// Sleeps and Allocations are nil unless they are recorded.
	Sleeps      *SleepConfig
	Allocations *AllocationConfig
	// ByThread makes each thread an owner. Describe makes a process a new one when its program or cgroup changes.
	ByThread, Describe bool
	// Tracing sends each hit by itself, and CompareWalkers sends a snapshot with each stack.
	Tracing, CompareWalkers bool
	// SlotsPerCPU is how many walks can be under way on a CPU at once.
	SlotsPerCPU int
	// RingBytes is rounded up to a power of two.
	RingBytes int
	Filter    Filter
	// Runtimes are those that are on.
	Runtimes runtimes.List
	Options  runtimes.Options
	// Native expects no optional runtime, so that each is loaded only when it is met.
	Native bool
	// Brief says that the processes may be over before a runtime can be loaded on demand.
	Brief bool

	// withLines has the verifier's log quote the source. A load that it refuses is made again with them.
	withLines bool
	// forced has constants with which a test reaches code that this machine would leave dead.
	forced map[string]any
}

// SleepConfig is for SwitchProgram.
type SleepConfig struct {
	// OffCPU and Wall are numbers of events, or -1.
	OffCPU, Wall int
	MinBlock     time.Duration
	Wakers       bool
	// Threads is how many can be followed at once.
	Threads uint32
}

// AllocationConfig is for AllocatorProgram.
type AllocationConfig struct {
	// Alloc and Heap are numbers of events, or -1. The event after each counts its objects.
	Alloc, Heap int
	// Interval is the mean number of bytes between samples, and Blocks how many sampled ones can be live.
	Interval, Blocks uint32
}

// wantsLines reports whether a load has failed in a way that lines would explain, and if so turns them on.
func (c *Config) wantsLines(failure error) bool {
	if _, refused := errors.AsType[*ebpf.VerifierError](failure); !refused || c.withLines {
		return false
	}
	c.withLines = true
	return true
}

// configure relies on the byte of -1 being NO_EVENT.
func (c *Config) configure(constants map[string]any, sizes map[string]uint32) {
	constants["event_settings"], constants["crash_event"] = c.Events, uint8(c.CrashEvent)
	constants["split_by_thread"], constants["describe_processes"] = c.ByThread, c.Describe
	constants["tracing"], constants["compare_walkers"] = c.Tracing, c.CompareWalkers
	if s := c.Sleeps; s != nil {
		constants["off_cpu_event"], constants["wall_event"] = uint8(s.OffCPU), uint8(s.Wall)
		constants["min_block"], constants["with_wakers"], sizes["sleeps"] = uint64(s.MinBlock), s.Wakers, s.Threads
	}
	if a := c.Allocations; a != nil {
		constants["alloc_event"], constants["heap_event"], constants["sample_interval"] = uint8(a.Alloc), uint8(a.Heap), a.Interval
		if a.Heap >= 0 {
			sizes["heap_blocks"], sizes["heap_ids"] = a.Blocks, maxHeaps
		}
	}
	maps.Copy(constants, c.forced)
}
