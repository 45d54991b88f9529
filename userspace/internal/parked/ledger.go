package parked

import (
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// Once a process's waits take so many bytes, new ones lose the values of their labels, and then their stacks.
	maxLabelledBytes, maxWaitBytes = 8 << 20, 16 << 20
	waitBytes, labelBytes          = 256, 400
)

// wait is a stack, a reason and a context. Only its totals change.
type wait struct {
	naming.Stack
	reason  string
	clue    source.Frame
	context map[string]string
	bytes   int

	// threads is how many were last seen in it.
	threads int
	time    time.Duration
	looks   int64
}

// thread is what is known of a green thread. Its times are on the sampler's clock.
type thread struct {
	key uint64
	// print and changed are the watcher's own. print is zero before the first look.
	print   uint64
	changed time.Duration

	// wait is nil if it was not parked. Its time has been counted up to counted.
	wait    *wait
	counted time.Duration
	seen    bool
	// index is its place in the ledger.
	index int32
}

// ledger adds up the waits of one process. Its mutex is never held while the process is read, which may hang.
//
// A look counts all the time since the thread's last look for what it finds. That time was chosen before the look, so
// a wait which is shorter is found seldom and then counts for much, and is right on average.
type ledger struct {
	mutex   sync.Mutex
	threads []*thread
	waits   map[string]*wait
	bytes   int
	// unparked counts the threads that were last seen in no wait. One that has had no look is in no count.
	unparked int
	// alive is when the process was last known to run, and ended says that it is followed no more.
	alive time.Duration
	ended bool
	// coarsened says that a limit was met, and failure why threads are missing.
	coarsened bool
	failure   error
}

func (l *ledger) locked(change func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change()
}

func (l *ledger) add(key uint64, since time.Duration) *thread {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	t := &thread{key: key, counted: since, index: int32(len(l.threads))}
	l.threads = append(l.threads, t)
	return t
}

func (l *ledger) remove(t *thread) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.leave(t)
	last := len(l.threads) - 1
	l.threads[t.index], l.threads[last].index = l.threads[last], t.index
	l.threads = slices.Delete(l.threads, last, last+1)
}

// count records a look. encode is called for a wait that is new.
func (l *ledger) count(t *thread, now time.Duration, sight runtimes.Sight, encode func(*runtimes.Sight) *wait) {
	var found *wait
	if sight.State == runtimes.Parked {
		parked := sight // only this copy goes to the heap
		found = l.intern(&parked, encode)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if sight.State != runtimes.Unchanged {
		l.leave(t)
		*l.countOf(found)++
		t.wait, t.seen = found, true
	}
	if t.advance(now); t.wait != nil {
		t.wait.looks++
	}
}

func (l *ledger) leave(t *thread) {
	if t.seen {
		*l.countOf(t.wait)--
	}
}

func (l *ledger) countOf(w *wait) *int {
	if w == nil {
		return &l.unparked
	}
	return &w.threads
}

// company is the number of threads in a thread's state. It is for the watcher, which alone changes that.
func (l *ledger) company(t *thread) int { return *l.countOf(t.wait) }

func (t *thread) advance(to time.Duration) {
	if t.wait != nil && to > t.counted {
		t.wait.time += to - t.counted
	}
	t.counted = max(t.counted, to)
}

// intern is for the watcher alone, which is the only one to change waits.
func (l *ledger) intern(sight *runtimes.Sight, encode func(*runtimes.Sight) *wait) *wait {
	var buffer [512]byte
	key := appendKey(buffer[:0], sight)
	if l.waits[string(key)] == nil && l.bytes > maxLabelledBytes {
		for name := range sight.Context {
			sight.Context[name] = aggregate.Rare
		}
		if key = appendKey(key[:0], sight); l.waits[string(key)] == nil && l.bytes > maxWaitBytes {
			*sight = runtimes.Sight{State: sight.State, Backtrace: stack.Backtrace{Incomplete: stack.OverBudget}, Reason: "parked"}
			key = appendKey(key[:0], sight)
		}
		l.locked(func() { l.coarsened = true })
	}
	found := l.waits[string(key)]
	if found == nil {
		found = encode(sight)
		found.bytes = waitBytes + 2*len(key) + labelBytes*(len(found.context)+len(found.Scripts))
		l.locked(func() { l.waits[string(key)], l.bytes = found, l.bytes+found.bytes })
	}
	return found
}

func appendKey(key []byte, sight *runtimes.Sight) []byte {
	key = binary.LittleEndian.AppendUint64(binary.AppendUvarint(key, uint64(len(sight.Frames))), sight.Clue)
	for i := range sight.Frames {
		key = binary.LittleEndian.AppendUint64(key, sight.Frames[i].PC)
	}
	key = append(append(append(append(key, sight.Reason...), 0), sight.Incomplete...), 0)
	if len(sight.Context) > 0 {
		key = append(key, aggregate.LabelsKey(sight.Context)...)
	}
	return key
}

// sweep frees the waits that no thread is in and that have been taken. It too is for the watcher.
func (l *ledger) sweep() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	maps.DeleteFunc(l.waits, func(_ string, w *wait) bool {
		unused := w.threads == 0 && w.time == 0
		if unused {
			l.bytes -= w.bytes
		}
		return unused
	})
}

// account is what a ledger has gathered.
type account struct {
	waits []wait
	// unseen counts the threads that have had no look yet.
	unseen    int
	coarsened bool
	failure   error
}

// take returns the totals and clears them. Up to the end, each thread is taken to have stayed as it was last seen.
func (l *ledger) take(end time.Duration) (a account) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.ended {
		end = min(end, l.alive)
	}
	for _, t := range l.threads {
		if t.seen {
			t.advance(end)
		} else if end-t.counted > time.Second {
			a.unseen++
		}
	}
	for _, w := range l.waits {
		if w.time > 0 {
			a.waits = append(a.waits, *w)
		}
		w.time, w.looks = 0, 0
	}
	a.coarsened, a.failure, l.coarsened = l.coarsened, l.failure, false
	return a
}
