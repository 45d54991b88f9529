package trigger

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestStaggeredClocksKeepTheRateAndMeetEveryPhase(t *testing.T) {
	const samples = 300
	random := rand.New(rand.NewPCG(1, 2))
	for _, frequency := range []uint64{1, 19, 50, 99, 100, 250, 997, 1000, 1104, 4000, 10000} {
		for range 20 {
			period := uint64(time.Second) / frequency
			fast, slow := splitPeriod(period, random.Float64)
			if rate := float64(period)/float64(fast) + float64(period)/float64(slow); math.Abs(rate-1) > 1e-4 {
				t.Fatalf("%d and %d have %g times the rate of %d", fast, slow, rate, period)
			}
			for _, rhythm := range []uint64{100_000, 500_000, 1_000_000, period} {
				start, inFirstHalf, all := random.Uint64N(rhythm), 0.0, 0.0
				for _, step := range []uint64{fast, slow} {
					for at := step; at < samples*period; at += step {
						if all++; (start+at)%rhythm < rhythm/2 {
							inFirstHalf++
						}
					}
				}
				if share := inFirstHalf / all; math.Abs(share-0.5) > 0.08 {
					t.Errorf("at %d Hz, %d and %d put %.2f in the first half of each %d ns", frequency, fast, slow, share, rhythm)
				}
			}
		}
	}
}
