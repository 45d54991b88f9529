package agent

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/stored"
	"github.com/stackweave/stackweave/userspace/stack"
)

type period struct{ from, to time.Time }

func (s period) query() string {
	return fmt.Sprintf("from=%d&to=%d", s.from.UnixMilli(), s.to.UnixMilli())
}

// week is an agent with seven days behind it, which keeps nothing of what runs now. "web" always takes half a core.
type week struct {
	*agent
	// begins is the start of the oldest hour that is within the retention.
	begins time.Time
}

// The week has weekHours hours. In busyHours from hour busyAt, "batch" takes two cores. In gapHours from gapAt, the
// agent was stopped.
const (
	weekHours         = 165
	busyAt, busyHours = 90, 2
	gapAt, gapHours   = 120, 6
	coreHour          = 20 * 3600
)

// hours returns a part of the week.
func (w week) hours(first, count int) period {
	return period{w.begins.Add(time.Duration(first) * time.Hour), w.begins.Add(time.Duration(first+count) * time.Hour)}
}

func hourOf(begins time.Time, hour int) *stack.Profile {
	sample := func(process, team string, samples int64, functions ...string) stack.Sample {
		s := stack.Sample{Process: process, Values: []int64{samples}, Labels: map[string]string{"comm": process, "team": team}}
		for _, name := range functions {
			location := &stack.Location{Lines: []stack.Line{{Function: name}}}
			if name == "vfs_read" {
				location.Kind = stack.Kernel
			}
			s.Stack = append(s.Stack, location)
		}
		return s
	}
	profile := &stack.Profile{
		Types: []stack.SampleType{{Event: "cpu-clock", Unit: "samples", Period: time.Second / 20}},
		Start: begins.Add(time.Duration(hour) * time.Hour), Duration: time.Hour,
		Samples: []stack.Sample{
			sample("web", "shop", coreHour*4/10, "Ledger.post (ledger.py)", "serve", "main"),
			sample("web", "shop", coreHour/10, "vfs_read", "read", "main"),
		},
	}
	if busyAt <= hour && hour < busyAt+busyHours {
		profile.Samples = append(profile.Samples, sample("batch", "ops", 2*coreHour, "com.shop.Depot.ship", "main"))
		profile.Notes = []string{"40% of samples are in a runtime that is not read."}
	}
	return profile
}

func keepOnly(t *testing.T, processes string) string {
	return write(t, "agent.yaml", "relabel_configs: [{source_labels: [comm], regex: '"+processes+"', action: keep}]")
}

// startWeek returns once the agent has merged the week, and removed what is older.
func startWeek(t *testing.T) week {
	directory, begins := t.TempDir(), time.Now().Truncate(time.Hour).Add(-(weekHours+1)*time.Hour)
	for i, hour := 0, -12; hour < weekHours; hour++ {
		if hour < -9 || hour >= 0 && (hour < gapAt || hour >= gapAt+gapHours) {
			if i++; stored.Interval(directory, i, hourOf(begins, hour)) != nil {
				t.Fatal("cannot write the history")
			}
		}
	}
	a := start(t, directory, "-F", "20", "--node", "web1", "--interval", "1h", "--config", keepOnly(t, "nothing"))
	a.await("the week is merged", func() bool {
		return len(must(filepath.Glob(directory+"/v1/1h_*.gz"))(t)) >= weekHours-gapHours-2
	})
	return week{a, begins}
}

func (a *agent) header(path, name string) string {
	a.t.Helper()
	response := must(http.DefaultClient.Do(a.request(path)))(a.t)
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		a.t.Fatalf("%s: %s", path, response.Status)
	}
	return response.Header.Get(name)
}

func TestWeek(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	w := startWeek(t)
	const all = (weekHours-gapHours)*coreHour/2 + busyHours*2*coreHour
	var byDay int64
	for first := 0; first < weekHours; first += 24 {
		byDay += w.folded(w.hours(first, 24).query()).Total()
	}
	if got := w.folded("from=-30d").Total(); got != all || byDay != all {
		t.Errorf("the week has %d samples, and its days %d, want %d", got, byDay, all)
	}

	for query, want := range map[string]map[string][]string{
		"from=-7d":                {"comm": {"batch", "web"}, "team": {"ops", "shop"}},
		"from=-7d&label=team=ops": {"comm": {"batch"}, "team": {"ops"}},
		"from=-1d":                {"comm": {"web"}, "team": {"shop"}},
		"from=-7d&event=crash":    {},
	} {
		var got struct{ Labels map[string][]string }
		if err := json.Unmarshal([]byte(w.get("/api/v1/labels?"+query)), &got); err != nil || !reflect.DeepEqual(got.Labels, want) {
			t.Errorf("the labels for %s are %v (%v), want %v", query, got.Labels, err, want)
		}
	}
	for _, query := range []string{"event=nothing", "from=soon", "name=comm", "label=comm"} {
		if status, body := w.send(http.DefaultClient, w.request("/api/v1/labels?"+query)); status != http.StatusBadRequest {
			t.Errorf("%s: %d %s", query, status, body)
		}
	}

	const known = ` in this range: there are "comm", "team"`
	for filters, want := range map[string]string{
		"com=x": `no label "com"` + known, "pid=1&label=team=ops&label=process!=x": `no label "pid", "process"` + known,
		"a%0D%0Ab=x": `no label "a\r\nb"` + known, "team=nobody": "", "comm=nobody": "",
	} {
		for _, route := range []string{"profile", "labels"} {
			if got := w.header("/api/v1/"+route+"?from=-7d&label="+filters, "Stackweave-Warning"); got != want {
				t.Errorf("%s with %s warns %q, want %q", route, filters, got, want)
			}
		}
	}
	if got := w.header("/api/v1/profile", "Content-Disposition"); !strings.Contains(got, `"profile.pb.gz"`) {
		t.Errorf("without download=true, the answer is named %s", got)
	}
}
