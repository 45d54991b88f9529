// Package perf takes samples without BPF. The kernel copies the registers and the top of the stack into each perf
// sample, so every stack is a hand-over. It needs nothing newer than Linux 5.6.
package perf

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

const (
	// pollMilliseconds bounds how long a mapped file can go unopened.
	pollMilliseconds = 10
	maxQueuedBatches = 1 << 14
)

var errInterrupted = errors.New("the source is closed")

// Config says what to sample. Its conditions are those of collector.Options.
type Config struct {
	// Events may hold nil in place of one that is left out.
	Events  []*trigger.Event
	PIDs    []int
	Command *exec.Cmd
	Cgroup  *os.File
	Names   []string
	// ByThread gives each thread an owner of its own.
	ByThread bool
	// MaxQueuedBytes of stack may wait to be walked. Further samples are dropped, and counted as lost.
	MaxQueuedBytes int64
}

// Source is a recording in progress. One goroutine empties the rings, and the caller of Next interprets the records.
type Source struct {
	config Config
	events *events
	// begun is when the processes that were running had been read, and ended when Stop was called, or zero. Only the
	// samples between are part of the recording: the CPUs' events are switched in turn, so a fork can be missed meanwhile.
	begun uint64
	ended atomic.Uint64

	batches     chan batch
	interrupted chan struct{}
	received    chan struct{}
	flushes     atomic.Int64
	stopped     atomic.Bool
	epoch       atomic.Uint32

	queuedBytes, walks, dropped atomic.Int64

	files
	// Only the caller of Next uses the rest.
	processes processes
	batch     batch
	ready     []any
	lastStack uint64
}

// batch is records in order of time, and how many flushes follow them.
type batch struct {
	records []record
	flushes int64
}

// Start begins to sample, and runs the command if there is one.
func Start(config Config) (*Source, error) {
	s := &Source{
		config: config, batches: make(chan batch, maxQueuedBatches), interrupted: make(chan struct{}), received: make(chan struct{}),
	}
	s.files = files{known: map[version]*file{}, announced: map[source.FileKey]*file{}, announce: s.emit}
	s.processes = processes{byPID: map[int]*process{}, files: &s.files}
	started := make(chan error)
	go func() {
		defer close(s.received)
		// A command inherits this thread's events. It ends with the goroutine, so that no other child does.
		runtime.LockOSThread()
		err := s.begin()
		if started <- err; err == nil {
			s.receive()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Source) begin() (err error) {
	if s.events, err = openEvents(&s.config); err != nil {
		return err
	}
	if err = s.events.enable(); err == nil {
		s.processes.readRunning(&s.config)
		s.begun = now()
		if s.config.Command != nil {
			err = s.config.Command.Start()
		}
	}
	if err != nil {
		s.events.close()
	}
	return err
}

// receive empties the rings. It does nothing slow, since they hold only some milliseconds of samples.
func (s *Source) receive() {
	var waits []unix.PollFd
	for _, ring := range s.events.rings {
		waits = append(waits, unix.PollFd{Fd: int32(ring.fd), Events: unix.POLLIN})
	}
	var sorted sorter
	for {
		_, _ = unix.Poll(waits, pollMilliseconds) // an interruption only brings the next round forward
		// A ring whose own thread has exited is always ready, and still takes the samples of others.
		waits = slices.DeleteFunc(waits, func(wait unix.PollFd) bool { return wait.Revents&unix.POLLHUP != 0 })
		next, until := batch{flushes: s.flushes.Swap(0)}, now()
		if s.stopped.Load() {
			until = math.MaxUint64
		}
		for _, ring := range s.events.rings {
			ring.drain(func(r record) {
				if s.admit(r) {
					sorted.add(r)
				}
			})
		}
		if next.records = sorted.until(until); !s.send(next) {
			return
		}
	}
}

// send reports whether to go on.
func (s *Source) send(next batch) bool {
	if len(next.records) > 0 || next.flushes > 0 {
		select {
		case s.batches <- next:
		case <-s.interrupted:
		}
	}
	select {
	case <-s.interrupted:
		return false
	default:
		return true
	}
}

// now is on the clock of the records.
func now() uint64 {
	var time unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &time)
	return uint64(time.Nano())
}

func (s *Source) admit(next record) bool {
	switch body := next.body.(type) {
	case nil:
		return false
	case overrun:
		if !s.events.countsLost {
			s.dropped.Add(int64(body))
		}
		return false
	case *sample:
		if s.queuedBytes.Load() > s.config.MaxQueuedBytes {
			s.dropped.Add(1)
			return false
		}
		s.queuedBytes.Add(int64(len(body.stack)))
	}
	return true
}

// Next implements source.Source.
func (s *Source) Next() (any, error) {
	for len(s.ready) == 0 {
		switch b := &s.batch; {
		case len(b.records) > 0:
			s.interpret(b.records[0])
			b.records[0], b.records = record{}, b.records[1:]
		case b.flushes > 0:
			b.flushes--
			return source.Flushed{}, nil
		default:
			select {
			case s.batch = <-s.batches:
			case <-s.interrupted:
				return nil, errInterrupted
			}
		}
	}
	next := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	return next, nil
}

func (s *Source) emit(record any) { s.ready = append(s.ready, record) }

func (s *Source) interpret(r record) {
	s.processes.sweep(r.time)
	if taken, isSample := r.body.(*sample); isSample {
		s.queuedBytes.Add(-int64(len(taken.stack)))
		s.take(taken, r.time)
	} else {
		s.processes.apply(r)
	}
}

// Flush implements source.Source.
func (s *Source) Flush() error {
	s.flushes.Add(1)
	return nil
}

// Interrupt implements source.Source.
func (s *Source) Interrupt() { close(s.interrupted) }

// NextEpoch implements source.Source. Every tally comes through Next.
func (s *Source) NextEpoch() []source.Tally {
	s.epoch.Add(1)
	return nil
}

// Drop implements source.Source.
func (s *Source) Drop(process uint64) { s.processes.dropped.Store(process, true) }

// Counts implements source.Source.
func (s *Source) Counts() source.Counts {
	return source.Counts{Walks: s.walks.Load(), Lost: s.events.lost() + s.dropped.Load(), MapBytes: int64(len(s.events.rings) * s.events.ringSize)}
}

// Missing says what this way of recording cannot show.
func (s *Source) Missing() string {
	kernel := ""
	if !s.events.withKernel {
		kernel = "time and events in the kernel, "
	}
	return fmt.Sprintf("%sframes that a runtime keeps in its heap, and callers that lie beyond %d kB of stack or on another stack and keep no frame pointer",
		kernel, s.events.copySize()>>10)
}

// Stop ends the sampling.
func (s *Source) Stop() error {
	s.ended.Store(now())
	defer s.stopped.Store(true)
	return s.events.disable()
}

// Close must follow Interrupt, and the last call of Next.
func (s *Source) Close() error {
	<-s.received
	s.events.close()
	for _, record := range s.ready {
		if file, ok := record.(*source.File); ok {
			_ = file.Opened.Close()
		}
	}
	return nil
}
