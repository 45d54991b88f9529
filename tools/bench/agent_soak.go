package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/userspace/export"
)

var soakLength = flag.Duration("soak", 30*time.Second, "how long agent-soak lasts")

func init() { benchmarks["agent-soak"] = benchAgentSoak }

// parcaReceiver counts the on-CPU samples that are pushed to it, except while it is down.
type parcaReceiver struct {
	down atomic.Bool

	mutex             sync.Mutex
	seen              map[string]bool
	samples, repeated int64
}

func (p *parcaReceiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Series []struct {
			Labels  json.RawMessage
			Samples []struct{ RawProfile []byte }
		}
	}
	if p.down.Load() || json.NewDecoder(r.Body).Decode(&request) != nil {
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, series := range request.Series {
		profile := must(export.Read(bytes.NewReader(series.Samples[0].RawProfile)))
		key := fmt.Sprint(string(series.Labels), profile.Start, profile.Types, len(profile.Samples))
		if p.seen[key] {
			p.repeated++
		} else if profile.Types[0].Event == "samples" {
			for _, sample := range profile.Samples {
				p.samples += sample.Values[0]
			}
		}
		p.seen[key] = true
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write([]byte("{}"))
}

// benchAgentSoak runs the agent on a busy node, through an outage of its backend and a kill -9 during that outage.
func benchAgentSoak(s *session) {
	const steps, outageBegins, killed, outageEnds = 30, 5, 8, 11
	receiver := &parcaReceiver{seen: map[string]bool{}}
	server := httptest.NewServer(receiver)
	defer server.Close()
	defer s.busyNode(19)() // the machine stays usable meanwhile
	directory, interval := s.path("history"), min(10*time.Second, *soakLength/steps)
	args := []string{"--parca", server.URL, "--interval", interval.String()}
	a := s.startAgent(directory, args...)
	defer func() { a.stop(syscall.SIGKILL) }()
	var finished float64
	for step := 1; step <= steps; step++ {
		time.Sleep(*soakLength / steps / 2)
		_ = exec.Command("sh", "-c", "ulimit -c 0; kill -SEGV $$").Run()
		time.Sleep(*soakLength / steps / 2)
		receiver.down.Store(step >= outageBegins && step < outageEnds)
		metrics := a.metrics()
		memory := a.look()
		fmt.Printf("  %8s: %.1f MB resident, %.1f MB of maps, %.0f descriptors, %.0f intervals to push, %.0f samples, %.0f lost\n",
			*soakLength/steps*time.Duration(step), memory.resident, memory.maps, metrics["open_descriptors"],
			metrics[`push_queue_intervals{backend="parca"}`], metrics["samples_total"], metrics["lost_samples_total"])
		if step == killed {
			a.stop(syscall.SIGKILL)
			finished = metrics["history_intervals_total"]
			a = s.startAgent(directory, args...)
		}
	}
	finished += a.metrics()["history_intervals_total"]
	a.stop(syscall.SIGTERM)

	files := must(filepath.Glob(filepath.Join(directory, "v1", "interval_*.pb.gz")))
	var last, start, end int64
	must(fmt.Sscanf(filepath.Base(files[len(files)-1]), "interval_%d-%d_%d-%d", &last, &last, &start, &end))
	a = s.startAgent(directory)
	query := fmt.Sprintf("/api/v1/profile?from=-1d&to=%d", end)
	samples, complete := printCompleteness(a.get(query))
	crashes, _ := printCompleteness(a.get(query + "&event=crash"))
	fmt.Printf("  %d intervals stored, numbered up to %d; the agent had counted %.0f before it was stopped\n", len(files), last, finished)
	receiver.mutex.Lock()
	defer receiver.mutex.Unlock()
	fmt.Printf("  the backend has %d samples, and got %d series twice\n", receiver.samples, receiver.repeated)
	if float64(last) < finished || receiver.samples != samples || crashes < steps-1 || 100*complete < 99*samples {
		check(errors.New("the agent lost something, or under 99% of its stacks are complete"))
	}
}

// printCompleteness returns a profile's samples, and how many of them are complete.
func printCompleteness(answer string) (samples, complete int64) {
	profile := must(export.Read(strings.NewReader(answer)))
	incomplete := map[string]int64{}
	for _, sample := range profile.Samples {
		samples += sample.Values[0]
		if n := len(sample.Stack); n > 0 && strings.HasPrefix(sample.Stack[n-1].Name(0), "[incomplete") {
			incomplete[sample.Process+" "+sample.Stack[n-1].Name(0)] += sample.Values[0]
		} else {
			complete += sample.Values[0]
		}
	}
	fmt.Printf("  %s: %d stacks, %.2f%% complete\n", profile.Types[0].Event, samples, 100*float64(complete)/float64(samples))
	for _, kind := range slices.Sorted(maps.Keys(incomplete)) {
		fmt.Printf("    %d %s\n", incomplete[kind], kind)
	}
	return samples, complete
}
