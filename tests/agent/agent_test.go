package agent

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/internal/testkit"
)

const chain = `;_start;.*;main;outer(;inner|$|;)`

func TestProfiles(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	work := programs(t, "first", "second", "faller")
	// The interval outlasts the test, so "until now" has to include the unfinished one.
	a := start(t, t.TempDir(), "-F", "499", "--interval", "1h", "--node", "here", "-e", "page-faults")
	a.get("/healthz")
	testkit.Run(t, work[0], "400")
	testkit.Run(t, work[1], "200")
	crash(t, work[2])

	first := a.folded("from=-5m&to=now").Matching("^first;")
	first.RequireShare(t, 0.95, chain)
	if total := first.Total(); total < 120 || total > 280 {
		t.Errorf("%d samples for 400 ms at 499 Hz", total)
	}
	a.folded("label=node=here&label=executable=~.*/second").RequireShare(t, 1, "^second;")
	if crashes := a.folded("event=crash"); crashes.Total() != 1 || crashes.Matching("^faller;_start;.*;main;outer;fall").Total() != 1 {
		t.Errorf("crashes:\n%s", crashes)
	}
	if a.folded("event=page-faults").Total() == 0 || a.folded("from=-2d&to=-1d").Total() != 0 {
		t.Error("no page faults, or samples from yesterday")
	}
	for format, want := range map[string]string{"svg": "<svg", "html": "<!doctype html>", "speedscope": "speedscope.app"} {
		if body := a.get("/api/v1/profile?format=" + format); !strings.Contains(body, want) || !strings.Contains(body, "inner") {
			t.Errorf("%s: %.200s", format, body)
		}
	}
	if text := must(profile.ParseData([]byte(a.get("/api/v1/profile?label=comm=first"))))(t).String(); !regexp.MustCompile(`inner .*work\.c:1\d`).MatchString(text) {
		t.Errorf("no line of inner in:\n%s", text)
	}
	for _, query := range []string{"format=pdf", "from=soon", "from=now&to=-1m", "event=cycles", "label=comm", "comm=first"} {
		if status, body := a.send(http.DefaultClient, a.request("/api/v1/profile?"+query)); status != http.StatusBadRequest {
			t.Errorf("%s: %d %.200s", query, status, body)
		}
	}
	checkMetrics(t, a)

	testkit.Start(t, work[1], "60000")
	began := time.Now()
	live := must(profile.ParseData([]byte(a.get("/debug/pprof/profile?seconds=1"))))(t)
	if text := live.String(); time.Since(began) < time.Second || !strings.Contains(text, "comm:[second]") || strings.Contains(text, "comm:[first]") {
		t.Errorf("the next second:\n%s", text)
	}
}

func checkMetrics(t *testing.T, a *agent) {
	for _, name := range []string{"samples_total", "map_bytes", "table_bytes", "cpu_seconds_total", "resident_bytes"} {
		if a.metric(name) <= 0 {
			t.Errorf("%s is zero", name)
		}
	}
	valid := regexp.MustCompile(`^(# (HELP|TYPE) stackweave_\w+ .+|stackweave_\w+(\{\w+="[^"]*"\})? [-+.e\d]+)\n$`)
	for line := range strings.Lines(a.get("/metrics")) {
		if !valid.MatchString(line) {
			t.Errorf("not a line of Prometheus text: %q", line)
		}
	}
}

func TestRestarts(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	work, directory := programs(t, "killed", "stopped"), t.TempDir()
	a := start(t, directory, "-F", "499", "--interval", "200ms")
	testkit.Run(t, work[0], "300")
	a.finishInterval()
	killed := a.folded("label=comm=killed")
	killed.RequireShare(t, 0.95, chain)
	if output, err := command(t, directory).CombinedOutput(); err == nil || !strings.Contains(string(output), "another agent") {
		t.Errorf("a second agent: %v, %s", err, output)
	}
	a.finishInterval()
	a.stop(syscall.SIGKILL)

	files := must(filepath.Glob(filepath.Join(directory, "v1", "interval_*.pb.gz")))(t)
	if err := os.Truncate(files[len(files)-1], 100); err != nil {
		t.Fatal(err)
	}
	a = start(t, directory, "-F", "499", "--interval", "1h")
	if !strings.Contains(a.log(), "set aside") || a.metric("history_damaged_files_total") != 1 {
		t.Errorf("the damage was not reported:\n%s", a.log())
	}
	testkit.Run(t, work[1], "200")
	a.stop(syscall.SIGTERM)

	a = start(t, directory, "-F", "499")
	if after := a.folded("label=comm=killed"); after.Total() != killed.Total() {
		t.Errorf("%d samples before kill -9, and %d after", killed.Total(), after.Total())
	}
	a.folded("label=comm=stopped").RequireShare(t, 0.95, chain)
}

func TestRelabelling(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	work := programs(t, "wanted", "unwanted")
	a := start(t, t.TempDir(), "--config", write(t, "agent.yaml", `
frequency: 499
label: {region: eu}
relabel_configs:
- source_labels: [__meta_process_executable_name]
  regex: wanted
  action: keep
- source_labels: [__meta_process_cmdline, __meta_process_ppid, __meta_process_executable_static]
  regex: '.* (.*)'
  target_label: about
- source_labels: [__meta_kubernetes_pod_ip]
  target_label: ip
`))
	if !strings.Contains(a.log(), "line 11: label __meta_kubernetes_pod_ip") {
		t.Errorf("no warning in:\n%s", a.log())
	}
	testkit.Run(t, work[1], "1000")
	testkit.Run(t, work[0], "300")
	a.folded("").RequireShare(t, 1, "^wanted;")
	// The kernel samples a process only until the agent has heard of it.
	if samples := a.metric("discarded_samples_total"); samples == 0 || samples > 250 {
		t.Errorf("%v of about 500 samples were taken of a dropped process", samples)
	}
	a.folded(fmt.Sprintf("label=region=eu&label=about=300%%3B%d%%3Bfalse", os.Getpid())).RequireShare(t, 0.95, chain)
}
