package history

import (
	"fmt"
	"maps"
	"strconv"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestThreadsContextsAndGaugesLastThroughMerges(t *testing.T) {
	const intervals = 100
	f := newFixture(t, t.TempDir())
	object := &stack.Object{Path: "/bin/app", GoBuildID: "a/b", FileHash: "c0ffee"}
	frames := []*stack.Location{{Object: object, Lines: []stack.Line{{Function: "f"}}}}
	for i := range int64(intervals) {
		profile := interval(int(i))
		profile.Types = append(profile.Types, stack.SampleType{Event: "heap", Unit: "bytes", Gauge: true})
		labels := map[string]string{"route": "of the process"}
		profile.Samples = []stack.Sample{
			{Stack: frames, Values: []int64{1, 1000 + i}, Process: "app", Thread: "main", TID: 1, Labels: labels},
			{Stack: frames, Values: []int64{2, 0}, Process: "app", Thread: "worker", TID: 2, Labels: labels, Context: map[string]string{"route": "/pay"}},
		}
		// A query in the middle of an interval has it added in two pieces.
		f.Add(profile)
		f.Add(profile)
		f.must(f.Finish())
		f.must(f.Tidy(t.Context(), at(int(i))))
	}
	f.reopen()
	// The first two hours are left only as merged files.
	for _, end := range []int64{24, intervals} {
		sum, err := f.Query(t.Context(), Query{From: at(0), To: at(int(end)), Detail: aggregate.Everything})
		f.must(err)
		got := map[string]string{}
		for _, s := range sum.Samples {
			got[s.Thread] += fmt.Sprint(s.Labels, s.Context, s.Values, *s.Stack[0].Object == *object)
		}
		want := map[string]string{
			"main":   fmt.Sprintf("map[route:of the process] map[] [%d %d] true", 2*end, 1000+end-1),
			"worker": fmt.Sprintf("map[route:of the process] map[route:/pay] [%d 0] true", 4*end),
		}
		if !maps.Equal(got, want) || !sum.Types[1].Gauge {
			t.Errorf("got %v of %v, want %v", got, sum.Types, want)
		}
	}
	paying := func(s *stack.Sample) bool { return s.Context["route"] == "/pay" && s.Thread == "worker" }
	sum, err := f.Query(t.Context(), Query{From: at(0), To: at(intervals), Filter: aggregate.Filter{Owner: paying}})
	if f.must(err); len(sum.Samples) != 1 || sum.Samples[0].Values[0] != 4*intervals || sum.Samples[0].Thread != "" {
		t.Errorf("got %+v", sum.Samples)
	}
	var total int64
	f.must(f.Totals(t.Context(), at(0), at(intervals), func(step *stack.Profile) {
		for _, s := range step.Samples {
			if paying(&s) && step.Types[1].Gauge {
				total += s.Values[0]
			}
		}
	}))
	if total != 4*intervals {
		t.Errorf("the totals have %d", total)
	}
}

func TestAMergeThatCollapsesThreadsSaysSo(t *testing.T) {
	const threads = 5000
	f := newFixture(t, t.TempDir())
	crowded := interval(0)
	for i := range threads {
		sample := crowded.Samples[0]
		sample.Thread = strconv.Itoa(i)
		crowded.Samples = append(crowded.Samples, sample)
	}
	f.Add(crowded)
	f.grow(3)
	if counts := f.Stats().Coarsened; counts["threads"] != 1 || len(counts) != 1 {
		t.Errorf("counted %v", counts)
	}
	f.must(f.Tidy(t.Context(), at(100)))
	f.reopen()
	sum, err := f.Query(t.Context(), Query{From: at(0), To: at(2)})
	if f.must(err); aggregate.CoarseningIn(sum.Notes...) != aggregate.CoarseThreads || sum.Samples[0].Values[0] != threads+2 {
		t.Errorf("notes %q, and %d samples", sum.Notes, sum.Samples[0].Values[0])
	}
}
