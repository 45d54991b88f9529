package collector

import (
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

func TestHarvestLeavesEventsThatFollowItsFlush(t *testing.T) {
	c := &Collector{sleeps: sleeps{offCPU: 0, wall: -1}}
	add := func(stack uint64) {
		c.timed.add(source.Hit{Tally: source.Tally{Stack: stack}})
		c.timed.add(source.Sleep{Task: stack, Stack: stack, End: 1})
	}
	add(1)
	c.timed.markFlushed()
	add(2)
	for want := uint64(1); want <= 2; want++ {
		if _, traced := c.takeTimed(nil, 1); len(traced) != 2 || traced[0].Stack != want || traced[1].Stack != want {
			t.Errorf("harvest %d took %v", want, traced)
		}
		c.timed.markFlushed()
	}
}
