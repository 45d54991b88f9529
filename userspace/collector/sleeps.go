package collector

import (
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/source/bpf"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

const (
	// maxThreads bounds the recorded threads whose time off a CPU can be followed at once.
	maxThreads = 1 << 15
	// longestBorrowed is LONGEST_BORROWED_NS.
	longestBorrowed   = 10 * time.Millisecond
	rehearsalPatience = 5 * time.Second
)

// sleeps counts the time off a CPU that the kernel leaves to us: that of sleeps which outlast an epoch.
// Each harvest takes the piece since the one before, so a long sleep is in every profile that it overlaps.
type sleeps struct {
	// offCPU and wall are indexes of events, or negative.
	offCPU, wall int
	minBlock     time.Duration
	// origin and end bound the recording on the kernel's clock.
	origin, end time.Duration
	// counted says how far each lasting sleep has been counted.
	counted map[sleepKey]time.Duration
	// noteSplit is nil unless sleeps are split by their wakers. A lasting sleep has none yet, so only a harvest that is
	// flushing counts it then.
	noteSplit func(source.Split)
	flushing  bool

	// While we read one of its maps, the kernel runs no tracepoint's program on that CPU. A trace harvests too often
	// for that, so it follows the sleeps in progress, by task, from their records. open is nil in other recordings.
	open map[uint64]source.Sleep
	// lost is the count of lost records as of the last harvest and the one before.
	lost [2]int64
}

type sleepKey struct {
	task  uint64
	start time.Duration
}

func (s *sleeps) wanted() bool { return s.offCPU >= 0 || s.wall >= 0 }

func (s *sleeps) check(c *Collector) error {
	s.offCPU = slices.IndexFunc(c.events, func(e *trigger.Event) bool { return e.Kind == trigger.OffCPU })
	s.wall = slices.IndexFunc(c.events, func(e *trigger.Event) bool { return e.Kind == trigger.Wall })
	if s.minBlock = c.options.MinBlock; s.minBlock < 0 || s.minBlock > 0 && !s.wanted() {
		return errors.New("a shortest blocked time must be positive, and needs the event off-cpu or wall")
	}
	if c.options.Wakers && !s.wanted() {
		return errors.New("wakers need the event off-cpu or wall")
	}
	return nil
}

func (s *sleeps) configure(c *Collector, config *bpf.Config) {
	if !s.wanted() {
		return
	}
	config.Sleeps = &bpf.SleepConfig{OffCPU: s.offCPU, Wall: s.wall, MinBlock: s.minBlock, Wakers: c.options.Wakers, Threads: maxThreads}
	config.Programs = append(config.Programs, bpf.SwitchProgram)
	if c.options.Command == nil || len(c.options.PIDs) > 0 {
		config.Programs = append(config.Programs, bpf.SleepersProgram)
	}
	if c.options.Wakers {
		config.Programs = append(config.Programs, bpf.WakingProgram)
		s.noteSplit = func(split source.Split) { c.receiver.addSplit(split) }
	}
	if c.options.Trace != nil {
		s.open = map[uint64]source.Sleep{}
	}
}

// start begins to follow the scheduler.
func (s *sleeps) start(c *Collector) (io.Closer, error) {
	if o := &c.options; o.Command == nil && len(o.PIDs) == 0 {
		if err := rehearse(c); err != nil {
			return nil, err
		}
	}
	var attached trigger.Group
	for _, program := range []string{bpf.WakingProgram, bpf.SwitchProgram} {
		if c.kernel.Program(program) == nil {
			continue
		}
		link, err := c.kernel.Attach(program)
		if err != nil {
			return nil, errors.Join(err, attached.Close())
		}
		attached = append(attached, link)
	}
	if c.kernel.Program(bpf.SleepersProgram) == nil {
		return attached, nil
	}
	if err := c.kernel.FindSleepers(); err != nil {
		return nil, errors.Join(err, attached.Close())
	}
	// The recording starts once the sleepers' stacks have been read from their memory. A thread that has woken by
	// then may have changed its stack, but none of that sleep is counted.
	c.receiver.flush()
	c.kernel.NextEpoch()
	c.receiver.flush()
	if s.open != nil {
		s.reopen(c.kernel)
	}
	s.origin = bpf.Now()
	return attached, nil
}

// rehearse walks all threads once, and waits for the tables and runtimes that they need. Without those, every
// switch on a busy machine would be handed over, and the ring would overflow. Chosen processes are preloaded instead.
func rehearse(c *Collector) error {
	if err := c.kernel.Rehearse(); err != nil {
		return err
	}
	c.receiver.flush()
	for deadline := time.Now().Add(rehearsalPatience); time.Now().Before(deadline) && (c.files.IsCompiling() || c.kernel.IsReloading()); {
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}

// lasting lists the sleeps in progress. It must be called between the end of an epoch and the flush of the ring.
// For a trace, follow gives the list afterwards.
func (s *sleeps) lasting(k *bpf.Kernel, lostHere int64) (lasting []source.Sleep, now time.Duration) {
	if !s.wanted() {
		return nil, 0
	}
	if now = s.end; now == 0 {
		now = bpf.Now()
	}
	if s.open == nil {
		lasting, _ = k.Sleeps() // What is not listed now is counted when it ends.
		return lasting, now
	}
	// A start whose end was lost can come after the map has been read, so that is read twice.
	lost := k.Lost() + lostHere
	if lost != s.lost[1] {
		s.reopen(k)
	}
	s.lost = [2]int64{lost, s.lost[0]}
	return nil, now
}

func (s *sleeps) reopen(k *bpf.Kernel) {
	lasting, _ := k.Sleeps()
	clear(s.open)
	for _, sleep := range lasting {
		s.open[sleep.Task] = sleep
	}
}

// follow returns the sleeps that are in progress at a time, given the records since its last call.
func (s *sleeps) follow(begun map[uint64]source.Sleep, ended []source.Sleep, now time.Duration) (lasting []source.Sleep) {
	maps.Copy(s.open, begun)
	for _, sleep := range ended {
		if s.open[sleep.Task].Time <= sleep.Time {
			delete(s.open, sleep.Task)
		}
	}
	for _, sleep := range s.open {
		if sleep.Time <= now {
			lasting = append(lasting, sleep)
		}
	}
	return lasting
}

// count returns the uncounted pieces of the sleeps, and each sleep that has come to its end as a whole.
func (s *sleeps) count(lasting, ended []source.Sleep, now time.Duration) (pieces []source.Tally, whole []source.Hit) {
	before := s.counted
	s.counted = make(map[sleepKey]time.Duration, len(lasting))
	for _, sleep := range slices.Concat(ended, lasting) {
		key, start, end := sleepKey{sleep.Task, sleep.Time}, max(sleep.Time, s.origin), sleep.End
		if _, seen := s.counted[key]; seen {
			continue
		}
		if end == 0 {
			end = now
		}
		from, isContinued := before[key]
		if end-start < s.minBlock && !sleep.Preempted || s.noteSplit != nil && sleep.End == 0 && !s.flushing {
			// A piece of no length keeps the stacks until the sleep is counted.
			kept, _ := s.parts(sleep, source.Tally{Stack: sleep.Stack, Owner: sleep.Owner}, end)
			if pieces = append(pieces, kept...); isContinued {
				s.counted[key] = from
			}
			continue
		}
		from, s.counted[key] = max(from, start), end
		if sleep.Borrowed && end-start > longestBorrowed {
			sleep.Stack = source.UnsentStack
		}
		for _, event := range []int{s.offCPU, s.wall} {
			if event < 0 || end <= from || event == s.offCPU && sleep.Preempted {
				continue
			}
			tally := source.Tally{Stack: sleep.Stack, Owner: sleep.Owner, Event: uint32(event), Value: uint64(end - from)}
			if !isContinued {
				tally.Hits = 1
			}
			parts, woken := s.parts(sleep, tally, from)
			pieces = append(pieces, parts...)
			// A trace tells a sleep once and whole: when it ends, or when the recording does.
			if isOver := sleep.End != 0 || s.end != 0; isOver {
				hit := source.Hit{Moment: sleep.Moment, Tally: parts[0], Preempted: sleep.Preempted, Woken: woken}
				hit.Value, hit.Time = uint64(end-start), start
				whole = append(whole, hit)
			}
		}
	}
	return pieces, whole
}
