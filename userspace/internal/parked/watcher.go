package parked

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// The budget. All processes share the two fractions of one CPU.
const (
	// revisitShare is for looking at threads again, and totalShare for all of the work, after each process's reserve.
	revisitShare, totalShare = 0.02, 0.03
	reserve                  = 2 * time.Second
	// longestRound keeps a burst of new threads from hiding the others for long.
	longestRound = 50 * time.Millisecond
	// wakeCost stands for what a round costs outside its own clock.
	wakeCost = 30 * time.Microsecond
	// batch is the number of looks between two readings of the clocks.
	batch = 16
	// tries bounds the looks in a row at a thread that keeps moving.
	tries = 3
	// checkInterval is how often a process's mappings are read again. One that fails for so long is reported.
	checkInterval = time.Second
)

// Threads are queued by how long ago they were last seen to change, and each queue gets the same number of looks. So
// a few busy threads are followed closely beside any number of idle ones.
var ages = [...]time.Duration{4 * time.Second, time.Minute}

// queue is first in, first out.
type queue struct {
	threads []*thread
	head    int
}

func (q *queue) len() int { return len(q.threads) - q.head }

func (q *queue) push(t *thread) {
	if q.head > 0 && q.head >= q.len() {
		q.threads, q.head = q.threads[:copy(q.threads, q.threads[q.head:])], 0
	}
	q.threads = append(q.threads, t)
}

func (q *queue) pop() *thread {
	q.head++
	return q.threads[q.head-1]
}

// watcher follows one process, in a goroutine of its own, since a read of its memory can hang.
type watcher struct {
	sampler *Sampler
	*space
	threads runtimes.GreenThreads
	labels  map[string]string
	ledger  ledger
	// taken says that the ledger has waits to free.
	taken atomic.Bool

	fresh  queue
	queues [len(ages) + 1]queue
	// discovered is the time of the last discovery, from which a new thread counts. hasListed says that one succeeded.
	discovered time.Duration
	hasListed  bool
	checked    time.Duration
	// failing is since when discoveries have failed, or negative.
	failing time.Duration
}

func cpuTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

// run returns when the process has ended or become another, or when the sampler stops.
func (w *watcher) run() {
	s := w.sampler
	timer, credit, last := time.NewTimer(0), reserve, s.now()
	defer timer.Stop()
	for {
		select {
		case <-s.quit:
			return
		case <-timer.C:
		}
		now, sharers := s.now(), float64(max(1, s.watching.Load()))
		earned := float64(now-last) / sharers
		cost, goesOn := w.round(now, min(time.Duration(earned*revisitShare), longestRound))
		if !goesOn {
			w.ledger.locked(func() { w.ledger.ended = true })
			return
		}
		credit, last = min(credit+time.Duration(earned*totalShare), reserve)-cost-wakeCost, now
		// Rounds are uneven, so that work which keeps time with them is not seen in one phase only.
		timer.Reset(max(s.options.Tick/2+rand.N(s.options.Tick), time.Duration(float64(-credit)*sharers/totalShare)))
	}
}

// round looks at the new threads, and at as many of the others as an allowance of CPU time pays for.
func (w *watcher) round(now, allowance time.Duration) (cost time.Duration, goesOn bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := cpuTime()
	if !w.discover(now) {
		return 0, false
	}
	if w.taken.Swap(false) {
		w.ledger.sweep()
	}
	var due [len(w.queues)]int
	for i := range due {
		due[i] = w.queues[i].len()
	}
	for left, from := w.fresh.len(), cpuTime(); left > 0 && cpuTime()-from < longestRound; {
		left -= w.visit(&w.fresh, left)
	}
	for from := cpuTime(); due != [len(due)]int{}; {
		for i := range due {
			due[i] -= w.visit(&w.queues[i], due[i])
		}
		if cpuTime()-from >= allowance {
			break
		}
	}
	return cpuTime() - began, !w.gone
}

func (w *watcher) discover(now time.Duration) (goesOn bool) {
	// Until the runtime has started, its libraries may still be coming.
	if now-w.checked > checkInterval || !w.hasListed && now < w.discovered+checkInterval {
		if w.checked = now; !w.refresh() {
			return false
		}
	}
	w.Forget()
	err := w.threads.Discover(func(key uint64) {
		t := w.ledger.add(key, w.discovered)
		// Of those that were there before, most have long been idle.
		if t.changed = now; !w.hasListed {
			t.changed -= ages[len(ages)-1]
		}
		w.fresh.push(t)
	})
	if err != nil {
		err = cmp.Or(w.refusal, err)
	}
	if w.gone || err != nil && w.failing < 0 && !w.refresh() {
		return false
	}
	if err == nil || w.fresh.len() > 0 || w.hasListed {
		w.discovered, w.hasListed = now, w.hasListed || w.fresh.len() > 0
	}
	if err == nil {
		w.failing = -1
	} else if w.failing < 0 {
		w.failing = now
	}
	w.ledger.locked(func() {
		if w.ledger.alive, w.ledger.failure = now, nil; now-w.failing > checkInterval {
			w.ledger.failure = err
		}
	})
	return true
}

// visit looks at a batch from the head of a queue, of at most some threads, and returns its size.
func (w *watcher) visit(q *queue, most int) int {
	now := w.sampler.now()
	for range min(most, batch) {
		t := q.pop()
		var sight runtimes.Sight
		for try := 0; try < tries && sight.State == runtimes.Unsure && !w.gone; try++ {
			sight = w.threads.Look(t.key, t.print)
		}
		switch sight.State {
		case runtimes.Ended:
			w.ledger.remove(t)
			continue
		case runtimes.Unsure: // the next look counts this time too
			t.changed = now
		default:
			if t.print != 0 && sight.State != runtimes.Unchanged {
				t.changed = now
			}
			t.print = sight.Print
			w.ledger.count(t, now, &sight, w.encode)
		}
		level := 0
		for level < len(ages) && now-t.changed >= ages[level] {
			level++
		}
		w.queues[level].push(t)
	}
	return min(most, batch)
}
