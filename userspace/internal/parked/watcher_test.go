package parked

import (
	"strconv"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

func TestABurstOfThreadsDoesNotHideItsNeighbours(t *testing.T) {
	w := watcher{ledger: ledger{waits: map[string]*wait{}}}
	var fresh []*thread
	for key := range uint64(10 * many) {
		fresh = append(fresh, w.ledger.add(key, 0))
	}
	look := func(state runtimes.GreenState, reason string) class {
		next := fresh[0]
		fresh = fresh[1:]
		w.ledger.count(next, 1, runtimes.Sight{State: state, Reason: reason}, encodeReason)
		c := w.classOf(next, 1, false)
		w.queues[c].push(next)
		return c
	}
	if look(runtimes.Unparked, "") != busy {
		t.Error("a running thread is taken for one of those that have had no look")
	}
	for range 2 * many {
		look(runtimes.Parked, "burst")
	}
	if look(runtimes.Parked, "lock") != busy {
		t.Error("the burst has left no place for a thread in a wait of its own")
	}
	for i := range 2 * many {
		look(runtimes.Parked, strconv.Itoa(i))
	}
	if size := w.queues[busy].len(); size > many+sparePlaces+1 {
		t.Errorf("%d threads are seen in each round", size)
	}
}
