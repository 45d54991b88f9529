package agent

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// crowdedHistory returns a data directory with one interval of 5,000 threads, which is 20 MB as folded stacks.
func crowdedHistory(t *testing.T) string {
	t.Helper()
	long := &stack.Location{Lines: []stack.Line{{Function: strings.Repeat("f", 4000)}}}
	profile := &stack.Profile{Types: []stack.SampleType{{Event: "cpu-clock", Unit: "samples", Period: time.Second / 19}}}
	for i := range 5000 {
		profile.Samples = append(profile.Samples, stack.Sample{
			Stack: []*stack.Location{{Address: uint64(i)}, long}, Values: []int64{1}, Process: "crowd", Thread: fmt.Sprint("t", i),
		})
	}
	var file bytes.Buffer
	totals := gzip.NewWriter(&file)
	must(totals.Write([]byte("\xc2\x3e\x02{}")))(t)
	must(0, totals.Close())(t)
	must(0, export.Write(&file, export.Pprof, profile, export.Options{}))(t)
	directory, now := t.TempDir(), time.Now().UnixMilli()
	must(0, os.Mkdir(filepath.Join(directory, "v1"), 0o700))(t)
	name := fmt.Sprintf("v1/interval_0000000001-0000000001_%d-%d.pb.gz", now-2000, now-1000)
	must(0, os.WriteFile(filepath.Join(directory, name), file.Bytes(), 0o600))(t)
	return directory
}

// connect sends some text on a connection that stays open until the test ends.
func (a *agent) connect(t *testing.T, text string) net.Conn {
	t.Helper()
	conn := must(net.Dial("tcp", strings.TrimPrefix(a.url, "http://")))(t)
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = conn.Write([]byte(text)) // the agent may have closed it
	return conn
}

func TestNoClientLocksTheOthersOut(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	a := start(t, crowdedHistory(t), "--interval", "1h")
	fresh := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	require := func(t *testing.T, path string, want int) {
		t.Helper()
		response := must(fresh.Do(a.request(path)))(t)
		if _ = response.Body.Close(); response.StatusCode != want {
			t.Errorf("%.60s: %s", path, response.Status)
		}
	}
	t.Run("stalled readers", func(t *testing.T) {
		for range 7 {
			conn := a.connect(t, "GET /api/v1/profile?format=folded&from=-1h HTTP/1.1\r\nHost: localhost\r\n\r\n")
			if line := must(bufio.NewReader(conn).ReadString('\n'))(t); !strings.Contains(line, "200") {
				t.Fatalf("got %s", line)
			}
		}
		require(t, "/api/v1/profile?from=-1h", http.StatusOK)
	})
	t.Run("idle connections", func(t *testing.T) {
		for _, text := range []string{"", "GET /hea", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"} {
			for range 300 {
				a.connect(t, text)
			}
			require(t, "/healthz", http.StatusOK)
		}
		if open := a.metric("open_descriptors"); open > 256+150 {
			t.Errorf("%v descriptors are open", open)
		}
	})
	t.Run("large matchers", func(t *testing.T) {
		matcher := func(repeats int) string {
			return "&label=" + url.QueryEscape("comm=~"+strings.Repeat("(.*){999}", repeats))
		}
		for _, path := range []string{"/api/v1/profile?from=-1h", "/page/timeline?from=-1h", "/debug/pprof/profile?seconds=1"} {
			require(t, path+matcher(400), http.StatusBadRequest)
			require(t, path+strings.Repeat(matcher(1), 32), http.StatusBadRequest)
		}
		require(t, "/api/v1/profile?from=-1h&label="+url.QueryEscape("comm=~"+strings.Repeat("[0-9a-f]{64}|name|", 100)), http.StatusOK)
	})
}

func TestARemovedDataDirectory(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	directory := filepath.Join(t.TempDir(), "data")
	a := start(t, directory, "--interval", "200ms")
	health := func() int {
		status, _ := a.send(http.DefaultClient, a.request("/healthz"))
		return status
	}
	// The file keeps the agent from making it again at once. The agent may be the quicker, so try until it is not.
	a.await("a file is in the directory's way", func() bool {
		return os.RemoveAll(directory) == nil && os.WriteFile(directory, nil, 0o600) == nil
	})
	if status := health(); status != http.StatusServiceUnavailable {
		t.Errorf("/healthz says %d", status)
	}
	must(0, os.Remove(directory))(t)
	a.await("it is healthy and stores again", func() bool {
		return len(must(filepath.Glob(directory+"/v1/interval_*.pb.gz"))(t)) > 0 && health() == http.StatusOK
	})
}

func TestThreadsAreKept(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	a := start(t, crowdedHistory(t), "-F", "499", "--interval", "200ms")
	testkit.Run(t, testkit.Build(t, "mill", "gcc", "-O1", "-pthread", "testdata/threads.c"))
	a.finishInterval()
	a.folded("label=thread=baker").RequireShare(t, 0.9, `^mill;.*;sift`)
	a.folded("label=comm=mill&by=thread").Matching(`;grind`).RequireShare(t, 0.9, `^mill/miller;`)

	for query, want := range map[string]string{"": "", "&by=thread": "threads"} {
		response := must(http.DefaultClient.Do(a.request("/api/v1/profile?from=-1h" + query)))(t)
		profile := must(export.Read(response.Body))(t)
		_ = response.Body.Close()
		got, noted := response.Header.Get("Stackweave-Coarsened"), strings.Contains(fmt.Sprint(profile.Notes), "too many threads")
		// A merge may have happened, which all later answers tell of.
		if want != "" && got != want || noted != (got == "threads") {
			t.Errorf("%q: the header has %q, and the notes are %q", query, got, profile.Notes)
		}
	}
	if a.metric(`history_coarsened_total{detail="threads"}`) == 0 {
		t.Error("the metrics do not tell")
	}
}
