package push

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"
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

// series is one profile as a server gets it.
type series struct {
	labels string
	*profile.Profile
	size int
}

// server takes Pyroscope's requests and those of Parca's gateway, and answers with the status that answer gives.
type server struct {
	*httptest.Server
	sync.Mutex
	answer   func(*http.Request) int
	accepted []series
}

func startServer(t *testing.T) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Lock()
		defer s.Unlock()
		if s.answer != nil {
			if status := s.answer(r); status != http.StatusOK {
				w.WriteHeader(status)
				return
			}
		}
		got, err := decodeSeries(r)
		if err != nil {
			t.Error(err)
		}
		s.accepted = append(s.accepted, got)
	}))
	t.Cleanup(s.Close)
	return s
}

func decodeSeries(r *http.Request) (got series, err error) {
	body, _ := io.ReadAll(r.Body)
	var raw []byte
	switch r.URL.Path + " " + r.Header.Get("Content-Type") {
	case "/push.v1.PusherService/Push application/proto":
		message := findField(body, 1).Bytes
		raw = findField(findField(message, 2).Bytes, 1).Bytes
		for ; message[0] == 1<<3|2; message = message[2+message[1]:] {
			got.labels += fmt.Sprintf("%s=%s ", findField(message[2:], 1).Bytes, findField(message[2:], 2).Bytes)
		}
	case "/api/profiles/writeraw application/json":
		var request struct {
			Series [1]struct {
				Labels  struct{ Labels []label }
				Samples [1]struct{ RawProfile []byte }
			}
		}
		err = json.Unmarshal(body, &request)
		for _, l := range request.Series[0].Labels.Labels {
			got.labels += l.Name + "=" + l.Value + " "
		}
		raw = request.Series[0].Samples[0].RawProfile
	}
	unzipped, zipErr := gzip.NewReader(bytes.NewReader(raw))
	if err = errors.Join(err, zipErr); err != nil {
		return got, fmt.Errorf("%s: %w", r.URL, err)
	}
	raw, _ = io.ReadAll(unzipped)
	got.size = len(raw)
	got.Profile, err = profile.ParseData(raw)
	return got, err
}

func (s *server) setAnswer(answer func(*http.Request) int) {
	s.Lock()
	defer s.Unlock()
	s.answer = answer
}

func (s *server) received() []series {
	s.Lock()
	defer s.Unlock()
	return slices.Clone(s.accepted)
}

// lines describes each sample that was accepted.
func (s *server) lines() (lines []string) {
	for _, got := range s.received() {
		for _, sample := range got.Sample {
			lines = append(lines, fmt.Sprintf("%s%s:%s:%s:%s %v %s %d", got.labels, got.SampleType[0].Type, got.SampleType[0].Unit,
				got.PeriodType.Type, got.PeriodType.Unit, sample.Label, sample.Location[0].Line[0].Function.Name, sample.Value[0]))
		}
	}
	return lines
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
		"__name__=parca_agent node=n1 samples:count:cpu:nanoseconds map[systemd_unit:[shop.service]] bill 6",
		"__name__=parca_agent node=n1 wallclock:nanoseconds:samples:count map[systemd_unit:[shop.service]] bill 100",
		"__name__=parca_agent node=n1 page_faults:count:samples:count map[systemd_unit:[shop.service]] bill 4")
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
	var total int64
	for _, part := range backends[0].split(p) {
		body, err := encodePyroscope(part, false)
		check(t, err)
		request := httptest.NewRequest(http.MethodPost, backends[0].httpPath, bytes.NewReader(body))
		request.Header.Set("Content-Type", backends[0].contentType)
		got, err := decodeSeries(request)
		if check(t, err); got.size > maxPartBytes || len(got.Sample) > 16_000 {
			t.Errorf("a part has %d bytes and %d samples", got.size, len(got.Sample))
		}
		for _, sample := range got.Sample {
			total += sample.Value[0]
			if len(sample.Location) < 3 {
				continue
			}
			name := func(i int) string { return sample.Location[i].Line[0].Function.Name }
			if len(sample.Location) != 1000 || name(0)+name(500)+name(999) != "leaf[elided]root" || len(sample.Label) != 28 || len(sample.Label["a"][0]) > 2048 {
				t.Errorf("the deep stack has %d frames and %d labels", len(sample.Location), len(sample.Label))
			}
		}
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
