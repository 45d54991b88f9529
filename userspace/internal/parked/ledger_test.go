package parked

import (
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

func encodeReason(sight *runtimes.Sight) *wait {
	w := &wait{reason: sight.Reason, context: sight.Context}
	w.Incomplete = sight.Incomplete
	return w
}

func TestTimeIsCountedOnce(t *testing.T) {
	l := ledger{waits: map[string]*wait{}}
	require := func(end time.Duration, want map[string]time.Duration) {
		t.Helper()
		got := map[string]time.Duration{}
		for _, w := range l.take(end).waits {
			got[w.reason] += w.time
		}
		if l.sweep(); !maps.Equal(got, want) {
			t.Errorf("up to %d: %v, want %v", end, got, want)
		}
	}
	early, late := l.add(1, 0), l.add(2, 0)
	l.count(early, 10, runtimes.Sight{State: runtimes.Parked, Reason: "lock"}, encodeReason)
	require(15, map[string]time.Duration{"lock": 15})
	l.count(early, 20, runtimes.Sight{State: runtimes.Unchanged}, encodeReason)
	l.count(early, 30, runtimes.Sight{State: runtimes.Unparked}, encodeReason)
	l.count(late, 30, runtimes.Sight{State: runtimes.Parked, Reason: "sleep"}, encodeReason)
	require(40, map[string]time.Duration{"lock": 5, "sleep": 40})
	l.remove(early)
	l.ended, l.alive = true, 50
	require(90, map[string]time.Duration{"sleep": 10})
	if len(l.waits) != 1 {
		t.Errorf("%d waits are kept for one thread", len(l.waits))
	}
}

func TestEndlessLabelsAndStacksLoseNoTime(t *testing.T) {
	const looks = 100_000
	l := ledger{waits: map[string]*wait{}}
	one := l.add(1, 0)
	for i := range looks {
		sight := runtimes.Sight{State: runtimes.Parked, Context: map[string]string{"request": strconv.Itoa(i)}}
		sight.Frames = []stack.Frame{{PC: uint64(max(i, looks/2))}}
		l.count(one, time.Duration(i+1), sight, encodeReason)
	}
	var all, rare, cut time.Duration
	taken := l.take(looks)
	for _, w := range taken.waits {
		if all += w.time; w.context["request"] == aggregate.Rare {
			rare += w.time
		} else if w.Incomplete == stack.OverBudget {
			cut += w.time
		}
	}
	if all != looks || rare == 0 || cut == 0 || !taken.coarsened || l.bytes > maxWaitBytes+1<<12 {
		t.Errorf("%d in all, %d rare and %d cut, in %d bytes", all, rare, cut, l.bytes)
	}
}
