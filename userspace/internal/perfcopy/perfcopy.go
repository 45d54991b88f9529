// Package perfcopy records a command without BPF. The kernel copies the registers and the top of the stack into each
// perf sample, and the Go walker unwinds the copy.
package perfcopy

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	// pollMilliseconds bounds how long a mapped file can go unopened.
	pollMilliseconds = 10
	// Samples are dropped, and counted as lost, while this many bytes of stack wait to be walked.
	maxQueuedBytes   = 256 << 20
	maxQueuedBatches = 1 << 14
)

// Recorder is a recording in progress.
type Recorder struct {
	triggers []*trigger.Event
	byThread bool
	events   *events

	start, end  time.Time
	stopping    atomic.Bool
	batches     chan []record
	queuedBytes atomic.Int64
	dropped     atomic.Int64
	running     sync.WaitGroup

	processes processes
	stacks    stacks

	mutex sync.Mutex
	stats collector.Stats
}

// Start runs the options' Command, and records it and its descendants. The caller waits for the command.
func Start(options collector.Options) (*Recorder, error) {
	if options.Command == nil || len(options.PIDs) > 0 || len(options.Names) > 0 || options.Cgroup != "" {
		return nil, errors.New("only a command can be recorded")
	}
	if options.Trace != nil {
		return nil, errors.New("a trace needs BPF")
	}
	triggers, err := trigger.Parse(options.Events, trigger.Settings{Frequency: options.Frequency, Period: options.Period})
	if err != nil {
		return nil, err
	}
	r := &Recorder{
		triggers: triggers, byThread: options.ByThread, batches: make(chan []record, maxQueuedBatches),
		processes: processes{byPID: map[int]*process{}, files: map[fileKey]*object.File{}, members: map[fileKey]mapping{}},
		stacks:    stacks{places: map[place]int{}, values: map[stackKey][]int64{}, shapes: map[place]shape{}},
		stats:     collector.Stats{Incomplete: map[stack.Reason]int64{}},
	}
	started := make(chan error)
	r.running.Go(func() {
		// The events belong to this thread. It ends with the goroutine, so that no other child inherits them.
		runtime.LockOSThread()
		err := r.launch(options)
		if started <- err; err == nil {
			r.receive()
		}
	})
	if err := <-started; err != nil {
		return nil, err
	}
	r.processes.symbols = symbolize.Options{DebugDirs: options.DebugDirs, Debuginfod: symbolize.NewDebuginfod(options.DebuginfodWait)}
	r.running.Go(r.work)
	return r, nil
}

func (r *Recorder) launch(options collector.Options) (err error) {
	if r.events, err = openEvents(r.triggers); err != nil {
		return err
	}
	r.start = time.Now()
	if err = options.Command.Start(); err != nil {
		r.events.close()
	}
	return err
}

// receive empties the rings. It does nothing slow, since they hold only some milliseconds of samples.
func (r *Recorder) receive() {
	defer close(r.batches)
	var waits []unix.PollFd
	for _, ring := range r.events.rings {
		waits = append(waits, unix.PollFd{Fd: int32(ring.fd), Events: unix.POLLIN})
	}
	var sorted sorter
	for last := false; !last; {
		_, _ = unix.Poll(waits, pollMilliseconds) // an interruption only brings the next round forward
		last = r.stopping.Load()
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
		for _, ring := range r.events.rings {
			ring.drain(func(next record) {
				if r.admit(next) {
					sorted.add(next)
				}
			})
		}
		until := uint64(now.Nano())
		if last {
			until = math.MaxUint64
		}
		if batch := sorted.until(until); len(batch) > 0 {
			r.batches <- batch
		}
	}
}

func (r *Recorder) admit(next record) bool {
	taken, isSample := next.body.(*sample)
	if !isSample {
		return next.body != nil
	}
	if r.queuedBytes.Load() > maxQueuedBytes {
		r.dropped.Add(1)
		return false
	}
	r.queuedBytes.Add(int64(len(taken.stack)))
	return true
}

func (r *Recorder) work() {
	for batch := range r.batches {
		for _, next := range batch {
			if taken, isSample := next.body.(*sample); isSample {
				r.count(taken)
				r.queuedBytes.Add(-int64(len(taken.stack)))
			} else {
				r.processes.apply(next.body)
			}
		}
	}
}

func (r *Recorder) count(taken *sample) {
	p := r.processes.get(taken.pid)
	key := stackKey{thread: thread{pid: taken.pid}, processName: p.name}
	if r.byThread {
		key.tid, key.threadName = taken.tid, p.threadNames[taken.tid]
	}
	key.places, key.incomplete = r.stacks.walk(copied{taken, p, &r.processes})
	if r.stacks.values[key] == nil {
		r.stacks.values[key] = make([]int64, len(r.triggers))
	}
	index := r.events.indexByID[taken.eventID]
	r.stacks.values[key][index] += int64(r.triggers[index].Every * r.triggers[index].Worth)

	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.stats.Samples++
	if key.incomplete != "" {
		r.stats.Incomplete[key.incomplete]++
	}
}

// Stats may be called at any time before Close.
func (r *Recorder) Stats() collector.Stats {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	stats := r.stats
	stats.Walks, stats.InUserSpace, stats.Lost = stats.Samples, stats.Samples, r.events.lost()+r.dropped.Load()
	stats.Incomplete = maps.Clone(stats.Incomplete)
	return stats
}

// Stop ends the sampling, and finishes the walks.
func (r *Recorder) Stop() error {
	if r.stopping.Load() {
		return nil
	}
	err := r.events.disable()
	r.end = time.Now()
	r.stopping.Store(true)
	r.running.Wait()
	return err
}

// Flush returns the whole profile. It must follow Stop.
func (r *Recorder) Flush() *stack.Profile {
	profile := &stack.Profile{Samples: r.stacks.samples(), Start: r.start, Duration: r.end.Sub(r.start)}
	for _, event := range r.triggers {
		profile.Types = append(profile.Types, event.Type)
	}
	kernel := ""
	if !r.events.withKernel {
		kernel = "time and events in the kernel, "
	}
	profile.Notes = append(profile.Notes, fmt.Sprintf("Recorded without BPF, in unprivileged mode, from perf's copies of the stack. "+
		"Missing: %sHaskell frames, and callers that lie beyond %d kB of stack or on another stack and keep no frame pointer.", kernel, r.events.copySize()>>10))
	if lost := r.Stats().Lost; lost > 0 {
		profile.Notes = append(profile.Notes, fmt.Sprintf("%d samples were lost.", lost))
	}
	return profile
}

// Close stops the recording and frees all that it holds.
func (r *Recorder) Close() error {
	err := r.Stop()
	r.events.close()
	r.processes.close()
	r.processes.symbols.Debuginfod.Close()
	return err
}
