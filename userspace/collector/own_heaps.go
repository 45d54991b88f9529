package collector

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// readingInterval bounds how old the last state is of a process that exits.
	readingInterval = time.Second
	// readingPatience is far above the time that the largest profile takes. A harvest waits for a reading.
	readingPatience = 10 * time.Second
)

// ownHeap is the last state of the profile that a process keeps of its own heap.
type ownHeap struct {
	name   string
	stacks []runtimes.HeapStack
	err    error
}

// ownHeaps reads those of the recorded processes.
type ownHeaps struct {
	// keepsEnded is as in memory.
	keepsEnded bool

	mutex   sync.Mutex
	readers map[int]trigger.HeapReader
	latest  map[int]ownHeap
	stuck   map[int]*atomic.Bool
	readAt  time.Time
	stopped bool
}

// follow is told many times a second which processes there are to read.
func (o *ownHeaps) follow(readers map[int]trigger.HeapReader) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.stopped {
		return
	}
	if o.readers = readers; o.keepsEnded && time.Since(o.readAt) > readingInterval {
		o.read()
	}
}

// stop takes the last state.
func (o *ownHeaps) stop() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.read()
	o.readers, o.stopped = nil, true
}

func (o *ownHeaps) read() {
	if o.latest == nil {
		o.latest, o.stuck = map[int]ownHeap{}, map[int]*atomic.Bool{}
	}
	for pid, read := range o.readers {
		if o.stuck[pid] == nil {
			o.stuck[pid] = new(atomic.Bool)
		}
		stacks, err := proc.Patiently(o.stuck[pid], readingPatience, read)
		// A process that has no program any more has ended, perhaps during the reading.
		if _, gone := proc.Executable(pid); gone == nil {
			name, _ := proc.Name(pid)
			o.latest[pid] = ownHeap{name, stacks, err}
		}
	}
	o.readAt = time.Now()
}

// harvest adds the present state to a profile.
func (o *ownHeaps) harvest(c *Collector, profile *stack.Profile) {
	if c.memory.heap < 0 {
		return
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if !o.stopped && !o.keepsEnded {
		clear(o.latest)
	}
	o.read()
	for _, pid := range slices.Sorted(maps.Keys(o.latest)) {
		heap := o.latest[pid]
		labels, keep := c.processes.labelsOf(pid)
		if !keep {
			continue
		}
		if heap.err != nil {
			profile.Notes = append(profile.Notes, fmt.Sprintf("The heap of %s is missing: %v.", heap.name, heap.err))
		}
		for _, s := range heap.stacks {
			values := make([]int64, len(profile.Types))
			values[c.memory.heap], values[c.memory.heap+1] = s.LiveBytes, s.LiveObjects
			profile.Samples = append(profile.Samples, stack.Sample{Stack: s.Stack, Values: values, Process: heap.name, PID: pid, Labels: labels})
		}
	}
}

// forget comes after a flush. The processes that still run are read again.
func (o *ownHeaps) forget() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	maps.DeleteFunc(o.latest, func(pid int, _ ownHeap) bool { return !proc.IsAlive(pid) })
	maps.DeleteFunc(o.stuck, func(pid int, _ *atomic.Bool) bool { return !proc.IsAlive(pid) })
}
