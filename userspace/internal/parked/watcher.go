package parked

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// The budget. All processes share the two fractions of one CPU.
const (
	// revisitShare is for the threads that are idle or crowded, and totalShare for all of the work. A process's reserve pays only
	// for listing its threads and for first looks.
	revisitShare, totalShare = 0.015, 0.03
	reserve, threadReserve   = time.Second, 50 * time.Microsecond
	// roundTime keeps a burst of new threads from hiding the others for long.
	roundTime = 20 * time.Millisecond
	// wakeCost stands for what a round costs outside its own clock, mostly in Go's scheduler.
	wakeCost = 100 * time.Microsecond
	// A batch is the looks between two readings of the clocks. Looks in bulk are cheap, as their records come in one call.
	smallBatch, bulkBatch = 8, 64
	// tries bounds the looks in a row at a thread that keeps moving.
	tries = 3
	// In a crowd, all but one look in so many are glances, if the runtime needs them.
	glances = 16
	// A dormant runtime is asked again after this part of the time for which it has been so.
	dormantShare = 32
	// checkInterval is how often a process's mappings are read again. One that fails for so long is reported.
	checkInterval = time.Second
)

// watcher follows one process, in a goroutine of its own, since a read of its memory can hang.
type watcher struct {
	sampler *Sampler
	*space
	threads runtimes.GreenThreads
	labels  map[string]string
	ledger  ledger
	// taken says that the ledger has waits to free.
	taken atomic.Bool

	batch    [bulkBatch]*thread
	records  [bulkBatch]unix.RemoteIovec
	gathered []byte

	// fresh has the threads that have had no look. Between batches, each of the others is in one of queues.
	fresh  queue
	queues [classes]queue
	// discovered is the time of the last discovery, from which a new thread counts. hasListed says that one succeeded.
	discovered time.Duration
	hasListed  bool
	// checked is when the mappings were last read.
	checked time.Duration
	// discoveryCosts has the CPU times of the last few.
	discoveryCosts [3]time.Duration
	// failing is since when discoveries have failed, or negative.
	failing time.Duration
}

func cpuTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

// outwait returns once a dormant runtime has woken, or another has been loaded. It returns nil where run would return.
// Meanwhile the process takes no share of the budget.
func (w *watcher) outwait(threads runtimes.GreenThreads) runtimes.GreenThreads {
	began := time.Now()
	for checked := began; w.isDormant(threads); {
		select {
		case <-w.sampler.quit:
			return nil
		case <-time.After(min(max(time.Since(began)/dormantShare, shortestListing), longestPause)):
		}
		if w.gone || time.Since(checked) > checkInterval {
			if checked = time.Now(); w.gone || !w.refresh() {
				return nil
			}
			if other, _ := w.findScheduler(); other != nil {
				threads = other
			}
		}
	}
	w.discovered = w.sampler.now()
	return threads
}

// run returns when the process has ended or become another, or when the sampler stops. It calls ready whenever
// each thread has had a look.
func (w *watcher) run(ready func()) {
	s := w.sampler
	timer, credit, last, mostThreads := time.NewTimer(0), reserve, s.now(), 0
	defer timer.Stop()
	for {
		select {
		case <-s.quit:
			return
		case <-timer.C:
		}
		now, sharers := s.now(), float64(max(1, s.watching.Load()))
		earned := float64(now-last) / sharers
		listing, revisiting, goesOn := w.round(now, min(time.Duration(earned*revisitShare), w.longestRound()))
		if !goesOn {
			w.ledger.locked(func() { w.ledger.ended = true })
			return
		}
		if w.fresh.len() == 0 {
			ready()
		}
		// credit is the CPU time that is left of the reserve, which each thread beyond the most so far makes larger.
		added := max(0, len(w.ledger.threads)-mostThreads)
		mostThreads += added
		credit += time.Duration(earned*totalShare) + time.Duration(added)*threadReserve
		credit, last = min(credit, reserve+time.Duration(mostThreads)*threadReserve)-listing-revisiting-wakeCost, now
		// The pause earns what each round will cost again, or else the debt.
		steady := revisiting + wakeCost
		if w.fresh.len() == 0 {
			steady += w.discoveryCost()
		}
		pause := max(s.options.Tick, time.Duration(float64(max(steady, -credit))*sharers/totalShare))
		// Rounds are uneven, so that work which keeps time with them is not seen in one phase only.
		timer.Reset(pause/2 + rand.N(pause))
	}
}

// discoveryCost is what each discovery takes, and not only one that finds a burst. A high one makes rounds rarer.
func (w *watcher) discoveryCost() time.Duration { return slices.Min(w.discoveryCosts[:]) }

// longestRound bounds the first looks of a round, and its revisits. It grows so that discoveries are not most of the work.
func (w *watcher) longestRound() time.Duration { return max(roundTime, 4*w.discoveryCost()) }

// round looks at the new and the busy threads, and at as many others as an allowance pays for. It returns CPU times.
func (w *watcher) round(now, allowance time.Duration) (listing, revisiting time.Duration, goesOn bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := cpuTime()
	if !w.discover(now) {
		return 0, 0, false
	}
	w.discoveryCosts = [...]time.Duration{cpuTime() - began, w.discoveryCosts[0], w.discoveryCosts[1]}
	if w.taken.Swap(false) {
		w.ledger.sweep()
	}
	var due [classes]int
	for c := range classes {
		due[c] = w.queues[c].len()
	}
	order := []class{idle, crowded, idle | crowded}
	// What a short queue leaves goes to the longer ones.
	slices.SortFunc(order, func(a, b class) int { return due[a] - due[b] })
	// A burst of new threads does not hold up those that come after it.
	listed := w.visitFor(w.fresh.takeNewest, w.fresh.len(), w.fresh.len() > many, cpuTime(), w.longestRound())
	// Were the busy ones seen less often than new ones are found, those that end would lose more than they had gained.
	at := w.visitFor(w.queues[busy].takeOldest, due[busy], false, listed, reserve)
	end := at + allowance
	for i, c := range order {
		at = w.visitFor(w.queues[c].takeOldest, due[c], true, at, (end-at)/time.Duration(len(order)-i))
	}
	return listed - began, at - listed, !w.gone
}

// visitFor takes threads from a queue until an allowance is spent, but one batch in any case. It is given the CPU time,
// and returns it.
func (w *watcher) visitFor(take func([]*thread), due int, inBulk bool, at, allowance time.Duration) time.Duration {
	size := smallBatch
	if inBulk {
		size = bulkBatch
	}
	for end := at + allowance; due > 0; due -= size {
		batch := w.batch[:min(due, size)]
		take(batch)
		w.visit(batch, inBulk)
		if at = cpuTime(); at >= end {
			break
		}
	}
	return at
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
			t.changed -= idleAfter
		}
		w.fresh.push(t)
	})
	err = cmp.Or(w.refusal, err)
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

// gather fetches the records of some threads, as far as they can be read.
func (w *watcher) gather(threads []*thread) []byte {
	total := 0
	for i, t := range threads {
		address, size := w.threads.Record(t.key)
		w.records[i], total = unix.RemoteIovec{Base: uintptr(address), Len: size}, total+size
	}
	w.gathered = slices.Grow(w.gathered[:0], total)[:total]
	return w.gathered[:w.source.Gather(w.gathered, w.records[:len(threads)])]
}

// visit looks at some threads, and queues them again. In bulk it fetches their records first, and a glance may do.
func (w *watcher) visit(batch []*thread, inBulk bool) {
	now := w.sampler.now()
	var gathered []byte
	if inBulk {
		gathered = w.gather(batch)
	}
	for i, t := range batch {
		w.Forget()
		if record := w.records[i]; len(gathered) >= record.Len && len(gathered) > 0 {
			w.recall(uint64(record.Base), gathered[:record.Len])
			gathered = gathered[record.Len:]
		} else {
			gathered = nil
		}
		sight := runtimes.Sight{State: runtimes.Unchanged, Print: t.print}
		if !inBulk || !w.glance(t) {
			sight = w.threads.Look(t.key, t.print)
		}
		for try := 1; try < tries && sight.State == runtimes.Unsure && !w.gone; try++ {
			w.Forget()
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
			w.ledger.count(t, now, sight, w.encode)
		}
		w.queues[w.classOf(t, now, sight.State == runtimes.Unchanged)].push(t)
	}
}

// glance reports whether a thread is taken to have stayed in its crowd, without a look.
func (w *watcher) glance(t *thread) bool {
	glancer, can := w.threads.(runtimes.Glancer)
	return can && t.seen && w.ledger.company(t) > many && rand.N(glances) > 0 && glancer.Glance(t.key, t.print)
}

// classOf picks the next queue. stayed says that the thread has not run since the look before.
func (w *watcher) classOf(t *thread, now time.Duration, stayed bool) (c class) {
	if now-t.changed >= idleAfter {
		c |= idle
	}
	company, queued := w.ledger.company(t), w.queues[c].len()
	if company > many || company > crowdSize && (stayed || queued > many) || queued > many+sparePlaces {
		c |= crowded
	}
	return c
}
