package push

import (
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

const traceID, spanID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

func inContext(value int64, pairs ...string) stack.Sample {
	s := onCPU("shop", value, "pay")
	s.Labels, s.Context = map[string]string{"team": "a"}, map[string]string{}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		s.Context[pairs[0]] = pairs[1]
	}
	return s
}

func TestContextsGoWhereEachBackendTakesThem(t *testing.T) {
	const pyroscope, parca = "__name__=process_cpu service_name=shop cpu:nanoseconds:cpu:nanoseconds ", "samples:count:cpu:nanoseconds map[] pay "
	for name, c := range map[string]struct{ flags, want []string }{
		"pyroscope": {[]string{"--pyroscope"}, []string{
			pyroscope + "map[http_route:[/pay] span_id:[" + spanID + "] team:[a]] pay 3000", pyroscope + "map[team:[a]] pay 1000",
		}},
		"parca": {[]string{"--parca"}, []string{
			"__name__=parca_agent http_route=/pay team=a " + parca + "3", "__name__=parca_agent team=a " + parca + "1",
		}},
		"none": {[]string{"--no-push-contexts", "--parca"}, []string{"__name__=parca_agent team=a " + parca + "4"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			a := startAgent(t, t.TempDir(), append(c.flags, s.URL)...)
			a.finish(interval(
				inContext(3, "http.route", "/pay", "trace_id", traceID, "span_id", spanID),
				inContext(1, "team", "b", "service_name", "bank", "__name__", "x", "pod", "vault", "trace_id", "[rare]", "span_id", "[rare]"),
			))
			a.await(drained)
			requireLines(t, s.lines(), c.want...)
		})
	}
}

func TestLabelThatNeverRepeatsStartsFewSeries(t *testing.T) {
	const intervals, each = 4, 200
	s := startServer(t)
	a := startAgent(t, t.TempDir(), "--parca", s.URL)
	for i := range intervals {
		p := interval()
		p.Start = p.Start.Add(time.Duration(i-intervals) * p.Duration)
		for j := range each {
			p.Samples = append(p.Samples, inContext(1, "request", strconv.Itoa(i*each+j), "parity", strconv.Itoa(j%2)))
		}
		a.finish(p)
	}
	stats, series := a.await(drained), map[string]int64{}
	for _, got := range s.received() {
		for _, sample := range got.Sample {
			series[got.labels] += sample.Value[0]
		}
	}
	const past = intervals*each - maxContextValues
	rare := series["__name__=parca_agent parity=0 request=[rare] team=a "] + series["__name__=parca_agent parity=1 request=[rare] team=a "]
	if len(series) != maxContextValues+2 || rare != past || stats.Limited != past {
		t.Errorf("%d series, %d samples as [rare], and %+v", len(series), rare, stats)
	}
}

func TestLimitsOnNamesAndContextsLastADay(t *testing.T) {
	var limits contextLimits
	send := func(after time.Duration, context func(i int) []string) (distinct int, limited uint64) {
		p := part{header: stack.Profile{Start: started.Add(after)}, series: []series{{}}}
		for i := range 2 * maxContextSeries {
			p.series[0].samples = append(p.series[0].samples, inContext(1, context(i)...))
		}
		p, limited = limits.apply(backends[1], p)
		names := map[string]string{}
		for _, s := range p.series {
			maps.Copy(names, s.labels)
		}
		if len(names) > maxContextNames {
			t.Errorf("%d names", len(names))
		}
		return len(p.series), limited
	}
	pairs := func(i int) []string { return []string{"a", strconv.Itoa(i % 50), "b", strconv.Itoa(i / 50)} }
	names := func(i int) []string { return []string{"n" + strconv.Itoa(i), "x"} }
	if distinct, limited := send(0, pairs); distinct != maxContextSeries+1 || limited != maxContextSeries {
		t.Errorf("%d series of pairs, %d limited", distinct, limited)
	}
	if distinct, _ := send(time.Hour, names); distinct != 1 {
		t.Errorf("%d series an hour later", distinct)
	}
	if distinct, _ := send(contextMemory, names); distinct != maxContextNames+1 {
		t.Errorf("%d series a day later", distinct)
	}
}

func TestTheSameContextsInManyPodsStartFewSeries(t *testing.T) {
	const pods, routes = 40, 50
	p := interval()
	for i := range pods * routes {
		sample := inContext(1, "route", strconv.Itoa(i%routes))
		sample.Labels["pod"] = strconv.Itoa(i / routes)
		p.Samples = append(p.Samples, sample)
	}
	for _, b := range backends[:2] {
		var limits contextLimits
		withRoute, all := 0, 0
		for _, part := range b.split(p, true) {
			part, _ = limits.apply(b, part)
			for _, s := range part.series {
				for _, sample := range s.samples {
					if all++; s.labels["route"]+sample.Labels["route"] != "" {
						withRoute++
					}
				}
			}
		}
		if withRoute != maxContextSeries || all != pods*routes {
			t.Errorf("%s gets %d samples, in %d series with a route", b.name, all, withRoute)
		}
	}
}
