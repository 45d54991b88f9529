package history

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// busy returns a profile whose stacks, some 40 frames deep, share their callers and differ in their last few frames.
func busy(random *rand.Rand, samples int) *stack.Profile {
	locations := make([]*stack.Location, 5000)
	for i := range locations {
		locations[i] = &stack.Location{Address: uint64(i), Lines: []stack.Line{{Function: fmt.Sprint("shop::Till<int>::function", i), Line: i}}}
	}
	profile, labels := interval(0), map[string]string{"node": "n", "systemd_unit": "shop.service"}
	profile.Samples = nil
	for range samples {
		var frames []*stack.Location
		for at, depth := 0, 0; depth < 40; depth++ {
			if at = (at*31 + 7) % len(locations); random.IntN(45-depth) == 0 {
				at = (at + 1 + random.IntN(3)) % len(locations)
			}
			frames = append(frames, locations[at])
		}
		slices.Reverse(frames)
		profile.Samples = append(profile.Samples, stack.Sample{Stack: frames, Values: []int64{1}, Process: fmt.Sprint("p", random.IntN(5)), Labels: labels})
	}
	return profile
}

// timed also reports CPU time, which a busy machine changes less.
func timed(b *testing.B, work func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	for b.Loop() {
		work()
	}
	b.ReportMetric((used()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

func BenchmarkQuery(b *testing.B) {
	for _, samples := range []int{400, 8000} {
		b.Run(fmt.Sprint(samples), func(b *testing.B) {
			h, err := Open(Options{Directory: b.TempDir(), Log: log.New(io.Discard, "", 0)})
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = h.Close() }()
			random := rand.New(rand.NewPCG(1, 1))
			for range 24 {
				if h.Add(busy(random, samples)); h.Finish() != nil {
					b.Fatal("cannot store")
				}
			}
			timed(b, func() {
				if _, err := h.Query(b.Context(), Query{From: at(0), To: at(1)}); err != nil {
					b.Fatal(err)
				}
			})
		})
	}
}

func BenchmarkMerge(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	profiles := []*stack.Profile{busy(random, 100_000), busy(random, 100_000), busy(random, 100_000)}
	timed(b, func() { export.Merge(profiles...) })
}
