package aggregate

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

var live = stack.SampleType{Event: "heap", Unit: "bytes", Gauge: true}

func totalsBy(profile *stack.Profile, key func(stack.Sample) string) map[string]int64 {
	totals := map[string]int64{}
	for _, s := range profile.Samples {
		totals[key(s)] += s.Values[0]
	}
	return totals
}

func TestAGaugeIsItsLastState(t *testing.T) {
	at := func(second int64, samples ...stack.Sample) *stack.Profile {
		return &stack.Profile{Types: []stack.SampleType{clock, live}, Start: time.Unix(second, 0), Duration: time.Second, Samples: samples}
	}
	first := at(1, sample("a;freed", 0, 70), sample("a;kept", 1, 10))
	last := at(2, sample("a;kept", 1, 5), sample("a;kept", 0, 15))
	without := &stack.Profile{Types: []stack.SampleType{clock}, Start: time.Unix(3, 0)}
	for _, options := range []Options{roomy, {}, {KeepZeros: true}} {
		for _, order := range [][]*stack.Profile{{first, last}, {last, first}, {first, last, without}} {
			got := sumOf(options, order...)
			if len(got.Samples) != 1 || !slices.Equal(got.Samples[0].Values, []int64{2, 20}) || got.Types[1] != live {
				t.Errorf("%+v: got %+v", options, got)
			}
		}
		if got := fold(sumOf(options, last, last), 1); got["a;kept"] != 20 {
			t.Errorf("one state twice gives %v", got)
		}
		if got := fold(sumOf(options, first, at(2)), 1); len(got) != 0 {
			t.Errorf("all was freed, but there is %v", got)
		}
	}
}

func TestPastStatesOfAGaugeTakeNoRoom(t *testing.T) {
	table := New(Options{MaxBytes: 100 << 10, MaxFrames: 1000})
	for i := range 100 {
		profile := &stack.Profile{Types: []stack.SampleType{live}}
		for j := range 50 {
			profile.Samples = append(profile.Samples, sample(fmt.Sprint("a;f", i, "_", j), 1))
		}
		table.Add(profile, Filter{})
	}
	if got := table.Profile(); len(got.Samples) != 50 || len(got.Notes) > 0 || fold(got, 0)["a;f99_0"] != 1 {
		t.Errorf("got %v with notes %q", fold(got, 0), got.Notes)
	}
}

func TestDetailSaysWhatIsKeptApart(t *testing.T) {
	random, profile := rand.New(rand.NewPCG(3, 3)), randomProfile(rand.New(rand.NewPCG(3, 3)), 2000, 1)
	for i := range profile.Samples {
		s := &profile.Samples[i]
		s.PID, s.TID, s.Thread = 1+random.IntN(2), 1+random.IntN(2), "t"+strconv.Itoa(random.IntN(2))
		s.Labels, s.Context = map[string]string{"k": strconv.Itoa(random.IntN(2))}, map[string]string{"k": strconv.Itoa(random.IntN(2))}
	}
	whole := func(s stack.Sample) string {
		return fmt.Sprint(s.PID, s.TID, s.Thread, s.Labels, s.Context, slices.Collect(maps.Keys(fold(&stack.Profile{Samples: []stack.Sample{s}}, 0))))
	}
	for detail := range Everything + 1 {
		want := totalsBy(profile, func(s stack.Sample) string {
			if detail&Addresses == 0 {
				s.PID, s.TID = 0, 0
			}
			if detail&Threads == 0 {
				s.Thread, s.TID = "", 0
			}
			if detail&Contexts == 0 {
				s.Context = nil
			}
			return whole(s)
		})
		if got := totalsBy(sumOf(Options{Detail: detail}, profile), whole); !maps.Equal(got, want) {
			t.Errorf("detail %b: %d totals differ from the %d wanted", detail, len(got), len(want))
		}
	}
}

func TestOwnersLoseTheirFinestDetailFirstAndSaySo(t *testing.T) {
	const count = maxPIDs + 100
	options := roomy
	options.Detail = Everything
	for want, vary := range map[Coarsening]func(*stack.Sample, int){
		CoarseContexts: func(s *stack.Sample, i int) {
			s.Context = map[string]string{"trace": strconv.Itoa(i), "route": strconv.Itoa(i % 2)}
		},
		CoarseThreads: func(s *stack.Sample, i int) { s.Thread = strconv.Itoa(i) },
		CoarsePIDs:    func(s *stack.Sample, i int) { s.PID = i + 1 },
	} {
		profile := &stack.Profile{Types: []stack.SampleType{clock}, Samples: slices.Repeat([]stack.Sample{sample("shop;f", 1)}, count)}
		for i := range profile.Samples {
			vary(&profile.Samples[i], i)
		}
		// The second sum has room for all, and must still say what the first lost.
		got := sumOf(options, sumOf(options, profile))
		if CoarseningIn(got.Notes...) != want || len(got.Notes) != 1 || fold(got, 0)["shop;f"] != count || len(got.Samples) >= count {
			t.Errorf("%s: %d samples, %v, notes %q", want.Names(), len(got.Samples), fold(got, 0), got.Notes)
		}
		if routes := totalsBy(got, func(s stack.Sample) string { return s.Context["route"] }); want == CoarseContexts && routes["1"] != count/2 {
			t.Errorf("a label that never repeats crowded out another: %v", routes)
		}
		if exact := sumOf(Options{Detail: Everything}, profile); len(exact.Samples) != count || len(exact.Notes) > 0 {
			t.Errorf("without bounds there are %d samples, and notes %q", len(exact.Samples), exact.Notes)
		}
	}
}

func TestCoarseningKeepsTheTotalOfEachThreadAndEvent(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	profile := randomProfile(random, 10_000, 5)
	profile.Types = append(profile.Types, live)
	for i := range profile.Samples {
		s := &profile.Samples[i]
		s.Thread, s.Values = strconv.Itoa(random.IntN(9)), append(s.Values, random.Int64N(2)*random.Int64N(1<<20))
	}
	got := sumOf(Options{Detail: Threads, MaxBytes: 100 << 10, MaxFrames: 2000}, profile)
	byThread := func(p *stack.Profile) map[string][2]int64 {
		totals := map[string][2]int64{}
		for _, s := range p.Samples {
			before := totals[s.Process+s.Thread]
			totals[s.Process+s.Thread] = [2]int64{before[0] + s.Values[0], before[1] + s.Values[1]}
		}
		return totals
	}
	if !maps.Equal(byThread(got), byThread(profile)) || CoarseningIn(got.Notes...) != CoarseStacks {
		t.Errorf("got %v with notes %q\nwant %v", byThread(got), got.Notes, byThread(profile))
	}
}

func TestTotalsDoNotWrap(t *testing.T) {
	profile := &stack.Profile{Types: []stack.SampleType{clock}, Samples: []stack.Sample{sample("a;f", math.MaxInt64), sample("a;g", -math.MaxInt64)}}
	faster := &stack.Profile{Types: []stack.SampleType{{Event: clock.Event, Unit: clock.Unit, Period: 2}}}
	for _, other := range []*stack.Profile{profile, faster} {
		if got := fold(sumOf(Options{}, profile, other), 0); got["a;f"] != math.MaxInt64 || got["a;g"] != math.MinInt64 {
			t.Errorf("got %v", got)
		}
	}
}
