package agent

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestPushOutlastsAnOutageAndAKill(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	type label struct{ Name, Value string }
	var up atomic.Bool
	var received atomic.Int64
	parca := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Series []struct {
				Labels  struct{ Labels []label }
				Samples []struct{ RawProfile []byte }
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || !up.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		for _, series := range request.Series {
			pushed, err := profile.ParseData(series.Samples[0].RawProfile)
			if err != nil {
				t.Error(err)
				return
			}
			if slices.Contains(series.Labels.Labels, label{"comm", "pushed"}) {
				for _, sample := range pushed.Sample {
					received.Add(sample.Value[0])
				}
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte("{}"))
	}))
	defer parca.Close()

	const queue = `push_queue_intervals{backend="parca"}`
	directory, args := t.TempDir(), []string{"-F", "499", "--interval", "200ms", "--parca", parca.URL}
	a := start(t, directory, args...)
	testkit.Run(t, programs(t, "pushed")[0], "300")
	a.finishInterval()
	if a.metric(queue) == 0 || a.metric(`push_failures_total{backend="parca"}`) == 0 {
		t.Errorf("the outage does not show in:\n%s", a.get("/metrics"))
	}
	a.stop(syscall.SIGKILL)

	up.Store(true)
	a = start(t, directory, args...)
	a.await("the queue is empty", func() bool { return a.metric(queue) == 0 })
	stored := a.folded("label=comm=pushed")
	if stored.RequireShare(t, 0.95, chain); received.Load() != stored.Total() {
		t.Errorf("%d samples are stored, and %d arrived", stored.Total(), received.Load())
	}
}
