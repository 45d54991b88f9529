package trigger

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	// The slow clock takes a share of the samples between these. It is small, since a task that is followed from its
	// start gets nothing from a clock until a whole period has passed.
	leastSlowShare, mostSlowShare = 0.06, 0.18
	clockDraws                    = 64
	// A clock is held away from meeting the same point of a rhythm again within so many ticks.
	ticksCompared = 32
)

// rhythms are the periods, in nanoseconds, with which programs and kernels like to keep time. Their halves, thirds
// and so on count too.
var rhythms = []float64{
	float64(100 * time.Microsecond), float64(time.Millisecond), float64(4 * time.Millisecond),
	float64(10 * time.Millisecond), float64(time.Second) / 60, float64(100 * time.Millisecond), float64(time.Second),
}

// staggered returns the counters to open. A clock with a fixed period would see one phase only of work that keeps
// time with it, and the kernel cannot vary a period. So a clock becomes two, with periods drawn at random whose rates
// add up to its own: the gaps between samples vary, and each sample is worth the same as before.
func (c *counter) staggered() []counter {
	if !c.isClock() || c.period > 1<<56 {
		return []counter{*c}
	}
	fast, slow := *c, *c
	fast.period, slow.period = splitPeriod(c.period, rand.Float64)
	return []counter{fast, slow}
}

// splitPeriod takes the draw that is furthest out of step with the rhythms and with the period itself.
func splitPeriod(period uint64, random func() float64) (fast, slow uint64) {
	best := -1.0
	for range clockDraws {
		share := leastSlowShare + (mostSlowShare-leastSlowShare)*random()
		a, b := math.Round(float64(period)/(1-share)), math.Round(float64(period)/share)
		score := math.Inf(1)
		for _, rhythm := range append(rhythms[:len(rhythms):len(rhythms)], float64(period)) {
			// The slow clock can do less harm, by as much as its share is smaller.
			score = min(score, outOfStep(a/rhythm), outOfStep(b/rhythm)/share)
		}
		if score > best {
			best, fast, slow = score, uint64(a), uint64(b)
		}
	}
	return fast, slow
}

// outOfStep is zero for a ratio of small whole numbers, and greatest for one that no such ratio comes near.
func outOfStep(ratio float64) float64 {
	least := math.Inf(1)
	for ticks := 1.0; ticks <= ticksCompared; ticks++ {
		least = min(least, ticks*math.Abs(ticks*ratio-max(1, math.Round(ticks*ratio))))
	}
	return least
}
