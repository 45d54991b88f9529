package aggregate

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

// requests has a span for each sample, of which the last is the heaviest.
func requests(first, count int) *stack.Profile {
	profile := &stack.Profile{Types: []stack.SampleType{clock}}
	for i := range count {
		s := sample("shop;f", 1)
		s.Context = map[string]string{"trace_id": fmt.Sprint("t", first+i), "span_id": fmt.Sprint("s", first+i), "route": strconv.Itoa(i % 2)}
		profile.Samples = append(profile.Samples, s)
	}
	profile.Samples[count-1].Values[0] = 9
	return profile
}

func bySpan(s stack.Sample) string { return s.Context["trace_id"] + " " + s.Context["span_id"] }

func TestHeaviestSpansAreKeptAndTheRestCounted(t *testing.T) {
	const count, room = 3 * maxContexts, maxContexts + 1
	table, limited := New(Options{Detail: Everything, LimitContexts: true, MaxSpans: room}), 0
	table.Add(requests(1, count), Filter{Limited: func(int) { limited++ }})
	got := table.Profile()
	spans := totalsBy(got, bySpan)
	if len(spans) != room+1 || spans[fmt.Sprint("t", count, " s", count)] != 9 || spans["[rare] [rare]"] != count-room || limited != count-room {
		t.Errorf("%d spans, %d samples as [rare], %d counted", len(spans), spans["[rare] [rare]"], limited)
	}
	if routes := totalsBy(got, func(s stack.Sample) string { return s.Context["route"] }); routes["0"] != count/2 || CoarseningIn(got.Notes...) != CoarseContexts {
		t.Errorf("got the routes %v, and notes %q", routes, got.Notes)
	}
}

func TestEachProfileOfAMergeKeepsItsHeaviestSpan(t *testing.T) {
	options := roomy
	options.Detail, options.SpansPerProfile = Contexts, 1
	spans := totalsBy(sumOf(options, requests(1, 2000), requests(2001, 2000)), bySpan)
	if len(spans) != 3 || spans["t2000 s2000"] != 9 || spans["t4000 s4000"] != 9 {
		t.Errorf("got %v", spans)
	}
}
