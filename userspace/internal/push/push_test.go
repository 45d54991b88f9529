package push

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/stack"
)

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func parse(t *testing.T, args ...string) (options Options) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddFlags(flags)
	check(t, flags.Parse(args))
	return options
}

// agent is a history with a pusher.
type agent struct {
	t *testing.T
	*history.History
	pusher *Pusher
	stop   func()
}

func startAgent(t *testing.T, directory string, args ...string) *agent {
	logger := log.New(t.Output(), "", 0)
	h, err := history.Open(history.Options{Directory: directory, MaxAge: time.Hour, MaxBytes: 1 << 30, Log: logger})
	check(t, err)
	pusher, err := Start(parse(t, args...), h, logger)
	check(t, err)
	a := &agent{t, h, pusher, sync.OnceFunc(func() {
		pusher.Close(context.Background())
		check(t, h.Close())
	})}
	t.Cleanup(a.stop)
	return a
}

func (a *agent) finish(p *stack.Profile) {
	a.Add(p)
	check(a.t, a.Finish())
}

func (a *agent) await(done func(Stats) bool) Stats {
	a.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if stats := a.pusher.Stats()[0]; done(stats) {
			return stats
		}
	}
	a.t.Fatalf("stuck at %+v", a.pusher.Stats())
	return Stats{}
}

func drained(s Stats) bool { return s.Pending == 0 }

var started = time.Now().Truncate(time.Second)

func interval(samples ...stack.Sample) *stack.Profile {
	return &stack.Profile{Start: started, Duration: 10 * time.Second, Samples: samples, Types: []stack.SampleType{
		{Event: "cpu-clock", Unit: "samples", Period: 1000}, {Event: "off-cpu", Unit: "nanoseconds"}, {Event: "page-faults", Unit: "count"},
	}}
}

func named(names ...string) (frames []*stack.Location) {
	for _, name := range names {
		frames = append(frames, &stack.Location{Lines: []stack.Line{{Function: name}}})
	}
	return frames
}

func onCPU(process string, value int64, frames ...string) stack.Sample {
	return stack.Sample{Process: process, Stack: named(frames...), Values: []int64{value, 0, 0}}
}

func requireLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestEachBackendGetsTheTypesThatItKnows(t *testing.T) {
	labels := map[string]string{"node": "n1", "systemd_unit": "shop.service", "__secret": "x", "empty": ""}
	sample := stack.Sample{Process: "shop", PID: 7, Labels: labels, Stack: named("bill", "main"), Values: []int64{3, 50, 2}}
	sibling := sample
	sibling.PID = 8
	pyroscope, parca := startServer(t), startServer(t)
	a := startAgent(t, t.TempDir(), "--pyroscope", pyroscope.URL+"/", "--parca", parca.URL+"/api/profiles/writeraw")
	a.finish(interval(sample, sibling))
	a.stop()
	const rest = " map[node:[n1] systemd_unit:[shop.service]] bill "
	requireLines(t, pyroscope.lines(),
		"__name__=process_cpu service_name=shop cpu:nanoseconds:cpu:nanoseconds"+rest+"6000",
		"__name__=off_cpu service_name=shop off_cpu:nanoseconds:samples:count"+rest+"100",
		"__name__=page_faults service_name=shop page_faults:count:samples:count"+rest+"4")
	requireLines(t, parca.lines(),
		"__name__=parca_agent node=n1 systemd_unit=shop.service samples:count:cpu:nanoseconds map[] bill 6",
		"__name__=parca_agent node=n1 systemd_unit=shop.service wallclock:nanoseconds:samples:count map[] bill 100",
		"__name__=parca_agent node=n1 systemd_unit=shop.service page_faults:count:samples:count map[] bill 4")
}

// Parca keeps only the labels of a series, and takes a request whole or not at all.
func TestParcaGetsASeriesForEachSetOfLabels(t *testing.T) {
	p := interval()
	var want []string
	for i := range 100 {
		sample := onCPU("shop", int64(i+1), "f")
		sample.Labels = map[string]string{"team.name": fmt.Sprint(i)}
		p.Samples = append(p.Samples, sample)
		want = append(want, fmt.Sprintf("__name__=parca_agent team_name=%d samples:count:cpu:nanoseconds map[] f %d", i, i+1))
	}
	s := startServer(t)
	a := startAgent(t, t.TempDir(), "--parca", s.URL)
	a.finish(p)
	if a.await(drained); a.pusher.Stats()[0].Sent != 1 {
		t.Errorf("got %+v", a.pusher.Stats())
	}
	requireLines(t, s.lines(), want...)
}

func TestALabelCanBeSelectedWhateverItsBytes(t *testing.T) {
	got := backends[0].labels(&stack.Sample{Process: "caf\xc3", Labels: map[string]string{"comm": "caf\ufffd", "team": "café"}})
	if want := map[string]string{"service_name": "caf?", "comm": "caf?", "team": "café"}; !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// services returns an interval in which service i has i samples, counting from 1.
func services(n int) *stack.Profile {
	p := interval()
	for i := range n {
		p.Samples = append(p.Samples, onCPU(fmt.Sprintf("s%03d", i), int64(i+1), "f"))
	}
	return p
}

// Pyroscope answers when it flushes. This server flushes only once it holds a whole window of requests.
func TestManyServicesShareOneOfPyroscopesFlushes(t *testing.T) {
	var arrived atomic.Int64
	flushed := make(chan struct{})
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch arrived.Add(1) {
		case 1: // the first goes alone, to see whether the server is there
			return
		case history.Window:
			close(flushed)
		}
		select {
		case <-flushed:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(s.Close)
	a := startAgent(t, t.TempDir(), "--pyroscope", s.URL)
	a.finish(services(100))
	if a.await(drained); a.pusher.Stats()[0] != (Stats{Backend: "pyroscope", Sent: 100}) {
		t.Errorf("got %+v", a.pusher.Stats())
	}
}

func TestARoundThatFailsInPartIsNotRepeatedAfterARestart(t *testing.T) {
	s, directory, tries := startServer(t), t.TempDir(), 0
	s.setAnswer(func(*http.Request) int {
		if tries++; tries%2 == 1 && tries < history.Window {
			return http.StatusOK
		}
		return http.StatusTooManyRequests
	})
	a := startAgent(t, directory, "--pyroscope", s.URL)
	a.finish(services(70))
	a.await(func(s Stats) bool { return s.Failures > 0 })
	a.stop()
	s.setAnswer(nil)
	startAgent(t, directory, "--pyroscope", s.URL).await(drained)
	got := s.lines()
	if slices.Sort(got); len(got) != 70 || len(slices.Compact(got)) != 70 {
		t.Errorf("got %d lines:\n%s", len(got), strings.Join(got, "\n"))
	}
}

// A cursor that an earlier release stored may stand in the middle of an interval.
func TestPartsKeepTheOrderThatStoredCursorsCountIn(t *testing.T) {
	var got []string
	for _, part := range backends[0].split(interval(onCPU("web", 1, "f"), onCPU("db", 1, "f"), onCPU("backup", 1, "f")), true) {
		got = append(got, part.series[0].labels[serviceLabel])
	}
	if !slices.Equal(got, []string{"backup", "db", "web"}) {
		t.Errorf("the parts are %q", got)
	}
}

func TestAnOTLPRequestHasFewResources(t *testing.T) {
	resources := 0
	for _, part := range backends[2].split(services(100), true) {
		if resources += len(part.series); len(part.series) > 8 || !part.header.Start.Equal(started) {
			t.Errorf("a part has %d resources, and starts at %s", len(part.series), part.header.Start)
		}
	}
	if resources != 100 {
		t.Errorf("got %d resources", resources)
	}
}

func TestALargeIntervalFitsPyroscopesLimits(t *testing.T) {
	p := interval()
	for i := range 20_000 {
		p.Samples = append(p.Samples, onCPU("many", 1, fmt.Sprint("a", i%200), fmt.Sprint("b", i/200)))
	}
	for i := range 1500 {
		p.Samples = append(p.Samples, onCPU("long", 1, fmt.Sprint(i, strings.Repeat("x", 2000))))
	}
	deep := onCPU("deep", 1, slices.Concat([]string{"leaf"}, slices.Repeat([]string{"again"}, 3000), []string{"root"})...)
	deep.Labels = map[string]string{"a": strings.Repeat("é", 2000) + "\xff"}
	for i := range 40 {
		deep.Labels[fmt.Sprint("label", i)] = "x"
	}
	p.Samples = append(p.Samples, deep)
	// Of a series' profiles that start in one millisecond, Pyroscope keeps one.
	kept := map[string]int64{}
	for _, part := range backends[0].split(p, true) {
		body, err := encodePyroscope(part, false)
		check(t, err)
		request := httptest.NewRequest(http.MethodPost, backends[0].httpPath, bytes.NewReader(body))
		request.Header.Set("Content-Type", backends[0].contentType)
		all, err := decodeSeries(request)
		check(t, err)
		got := all[0]
		key := fmt.Sprint(got.labels, got.TimeNanos/1e6)
		if kept[key] = 0; got.size > maxPartBytes || len(got.Sample) > 16_000 {
			t.Errorf("a part has %d bytes and %d samples", got.size, len(got.Sample))
		}
		for _, sample := range got.Sample {
			kept[key] += sample.Value[0]
			if len(sample.Location) < 3 {
				continue
			}
			name := func(i int) string { return sample.Location[i].Line[0].Function.Name }
			if len(sample.Location) != 1000 || name(0)+name(500)+name(999) != "leaf[elided]root" || len(sample.Label) != 28 || len(sample.Label["a"][0]) > 2048 {
				t.Errorf("the deep stack has %d frames and %d labels", len(sample.Location), len(sample.Label))
			}
		}
	}
	var total int64
	for value := range maps.Values(kept) {
		total += value
	}
	if total != 21_501*1000 {
		t.Errorf("the parts add up to %d", total)
	}
}

func TestAnOutageAndARestartLoseNothingAndRepeatNothing(t *testing.T) {
	s, directory := startServer(t), t.TempDir()
	s.setAnswer(func(*http.Request) int {
		if len(s.accepted) == 0 {
			return http.StatusOK
		}
		return http.StatusServiceUnavailable
	})
	a := startAgent(t, directory, "--pyroscope", s.URL)
	a.finish(interval(onCPU("a", 1, "f"), onCPU("b", 2, "f"), onCPU("c", 3, "f")))
	a.finish(interval(onCPU("a", 4, "f")))
	if stats := a.await(func(s Stats) bool { return s.Failures >= 2 }); stats.Pending != 2 || stats.Sent != 1 {
		t.Errorf("in the outage: %+v", stats)
	}
	a.stop()
	s.setAnswer(nil)
	startAgent(t, directory, "--pyroscope", s.URL).await(drained)
	var values []int64
	for _, got := range s.received() {
		values = append(values, got.Sample[0].Value[0])
	}
	if !slices.Equal(values, []int64{1000, 2000, 3000, 4000}) {
		t.Errorf("the server got %v", values)
	}
}

func TestARefusedRequestIsCountedAndHoldsUpNoOther(t *testing.T) {
	s := startServer(t)
	statuses := []int{http.StatusBadRequest, http.StatusOK}
	s.setAnswer(func(*http.Request) (status int) {
		status, statuses = statuses[0], statuses[1:]
		return status
	})
	a := startAgent(t, t.TempDir(), "--pyroscope", s.URL)
	a.finish(interval(onCPU("a", 1, "f"), onCPU("b", 2, "f")))
	a.await(drained)
	if stats := a.pusher.Stats()[0]; stats.Dropped != 1 || stats.Sent != 1 {
		t.Errorf("got %+v", stats)
	}
}

func TestARotatedPasswordIsPickedUp(t *testing.T) {
	s, secret := startServer(t), fileWith(t, "me:old\n")
	s.setAnswer(func(r *http.Request) int {
		if user, password, _ := r.BasicAuth(); user+password+r.Header.Get("X-Scope-OrgID") != "menewteam" {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	})
	a := startAgent(t, t.TempDir(), "--pyroscope", s.URL, "--pyroscope-basic-auth-file", secret, "--pyroscope-tenant", "team")
	a.finish(interval(onCPU("a", 1, "f")))
	a.await(func(s Stats) bool { return s.Failures > 0 })
	check(t, os.Rename(fileWith(t, "\ufeffme:new\r\n"), secret))
	if a.await(drained); len(s.received()) != 1 {
		t.Errorf("got %+v", a.pusher.Stats())
	}
}

func TestCloseDoesNotWaitForAServerThatHangs(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	s := startServer(t)
	defer close(release)
	s.setAnswer(func(*http.Request) int {
		close(arrived)
		<-release
		return http.StatusServiceUnavailable
	})
	a := startAgent(t, t.TempDir(), "--parca", s.URL)
	a.finish(interval(onCPU("a", 1, "f")))
	<-arrived
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if a.pusher.Close(ended); a.pusher.Stats()[0].Pending != 1 {
		t.Errorf("got %+v", a.pusher.Stats())
	}
}
