// Package timeline tests timelines through the command, on a server that says by its own clock when it stalled.
package timeline

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/browser"
)

// stall is what the server printed of a request.
type stall struct {
	tid        int
	asked, got time.Time
}

type recording struct {
	command   string
	directory string
	stalls    []stall
}

func (r recording) path(name string) string { return filepath.Join(r.directory, name) }

func buildShop(t *testing.T) string {
	return testkit.Build(t, "shop", "gcc", "-O2", "-g", "-fno-optimize-sibling-calls", "-pthread", "testdata/shop.c")
}

func (r recording) report(t *testing.T, args ...string) string {
	t.Helper()
	text, _ := testkit.Run(t, r.command, append([]string{"report"}, args...)...)
	return text
}

func decode(t *testing.T, text []byte, err error, into any) {
	t.Helper()
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestOneRequestInAThousandStalls(t *testing.T) {
	testkit.NeedRoot(t)
	r := recording{command: testkit.Stackweave(t), directory: t.TempDir()}
	args := []string{"record", "--trace=json", "--embed-source", "testdata"}
	for _, name := range []string{"x.trace.json", "x.firefox.json.gz", "x.timeline.html", "x.folded"} {
		args = append(args, "-o", r.path(name))
	}
	printed, _ := testkit.Run(t, r.command, append(args, "--", "sh", "-c", `"$0" >"$1"; echo bye`, buildShop(t), r.path("stalls"))...)
	said, err := os.ReadFile(r.path("stalls"))
	for line := range strings.Lines(string(said)) {
		var tid int
		var asked, got int64
		_, _ = fmt.Sscan(line, &tid, &asked, &got)
		r.stalls = append(r.stalls, stall{tid, time.Unix(0, asked), time.Unix(0, got)})
	}
	if err != nil || len(r.stalls) != 3 {
		t.Fatalf("the server printed %q: %v", said, err)
	}
	if err := os.WriteFile(r.path("x.json"), []byte(printed), 0o600); err != nil {
		t.Fatal(err)
	}
	if page, err := os.ReadFile(r.path("x.timeline.html")); err != nil || !strings.Contains(string(page), "pthread_mutex_lock(") {
		t.Errorf("the page has no source: %v", err)
	}
	t.Run("Perfetto's file", r.arrowsLeadToTheHolder)
	t.Run("report", r.reportLeadsToTheHolder)
	t.Run("read back", r.everyFileAddsUpToTheProfile)
	t.Run("page", func(t *testing.T) { browser.Each(t, r.pageLeadsToTheHolder) })
}

type traceEvent struct {
	Ph, Name string
	TID      int
	TS, Dur  float64
	Bind     string `json:"bind_id"`
	Out      bool   `json:"flow_out"`
	In       bool   `json:"flow_in"`
	Args     struct {
		Name  string
		Stack []string
	}
}

type trace struct {
	OtherData   struct{ Stackweave struct{ Start time.Time } }
	TraceEvents []traceEvent
}

func (r recording) trace(t *testing.T) (file trace) {
	text, err := os.ReadFile(r.path("x.trace.json"))
	decode(t, text, err, &file)
	return file
}

// around returns the slices of a thread that hold a time, outermost first.
func (f trace) around(tid int, microseconds float64) (slices []traceEvent, names string) {
	for _, e := range f.TraceEvents {
		if e.Ph == "X" && e.TID == tid && e.TS <= microseconds && microseconds < e.TS+e.Dur {
			slices, names = append(slices, e), names+e.Name+";"
		}
	}
	return slices, names
}

func (r recording) arrowsLeadToTheHolder(t *testing.T) {
	file := r.trace(t)
	find := func(what string, is func(traceEvent) bool) traceEvent {
		i := slices.IndexFunc(file.TraceEvents, is)
		if i < 0 {
			t.Fatalf("there is no %s", what)
		}
		return file.TraceEvents[i]
	}
	for _, s := range r.stalls {
		since := func(at time.Time) float64 { return float64(at.Sub(file.OtherData.Stackweave.Start)) / 1000 }
		asked, got := since(s.asked), since(s.got)
		wait, names := file.around(s.tid, (asked+got)/2)
		if !regexp.MustCompile(`^Asleep;.*;worker;handle_request;look_up_price;.*pthread_mutex_lock;`).MatchString(names) {
			t.Fatalf("in the middle of a stall the thread is in %s", names)
		}
		if wait[0].Dur < (got-asked)/2 || wait[0].Dur > got-asked {
			t.Errorf("a stall of %.0f µs is drawn as %.0f", got-asked, wait[0].Dur)
		}
		queue := find("run queue after the wait", func(e traceEvent) bool {
			return e.In && e.TID == s.tid && e.Name == "Run queue" && e.TS > wait[0].TS
		})
		wake := find("start of the arrow", func(e traceEvent) bool { return e.Out && e.Bind == queue.Bind })
		holder := find("name of the waker", func(e traceEvent) bool { return e.Name == "thread_name" && e.TID == wake.TID })
		if holder.Args.Name != "janitor" || !slices.Contains(wake.Args.Stack, "reload_prices") {
			t.Errorf("the arrow comes from %s in %v", holder.Args.Name, wake.Args.Stack)
		}
		find("work of the holder", func(e traceEvent) bool {
			return e.Name == "sort_catalogue" && e.TID == wake.TID && e.TS < got && e.TS+e.Dur > asked
		})
	}
}

func (r recording) reportLeadsToTheHolder(t *testing.T) {
	want := regexp.MustCompile(`(?m)^shop/worker-\d+ waited .* the median of 3 .*\n.* look_up_price < handle_request < worker .*\n` +
		`  woken at .* by shop/janitor-\d+\n.* reload_prices < janitor .*\n  which until then was busy .*\n.*sort_catalogue < reload_prices < janitor `)
	for _, name := range []string{"x.trace.json", "x.firefox.json.gz", "x.json"} {
		if text := r.report(t, r.path(name), "--waits", "-n", "0"); !want.MatchString(text) {
			t.Errorf("%s:\n%s", name, text)
		}
	}
	// The middle half of a stall is all one wait.
	s, start := r.stalls[1], r.trace(t).OtherData.Stackweave.Start
	quarter := s.got.Sub(s.asked) / 4
	from := s.asked.Sub(start) + quarter
	r.report(t, r.path("x.trace.json"), "--from", from.String(), "--to", (from + 2*quarter).String(), "--tid", fmt.Sprint(s.tid), "-o", r.path("part.trace.json"))
	r.report(t, r.path("part.trace.json"), "-o", r.path("part.folded"))
	part := testkit.ReadFolded(t, r.path("part.folded"))
	part.RequireTotal(t, int64(2*quarter), `^shop;.*;worker;`)
	part.RequireShare(t, 0.6, `;look_up_price;`)
	if part.Total() != int64(2*quarter) {
		t.Errorf("other threads are in the part:\n%s", part)
	}
}

// The profile was added up beside the timeline, by other code.
func (r recording) everyFileAddsUpToTheProfile(t *testing.T) {
	want := testkit.ReadFolded(t, r.path("x.folded"))
	r.report(t, r.path("x.json"), "-o", r.path("again.firefox.json"))
	for _, name := range []string{"x.trace.json", "x.firefox.json.gz", "x.json", "again.firefox.json"} {
		r.report(t, r.path(name), "-o", r.path("again.folded"))
		got := testkit.ReadFolded(t, r.path("again.folded"))
		for _, pattern := range []string{`;look_up_price;.*;\[woken by shop\];.*;reload_prices;`, `;sort_catalogue`, `;\[run queue\]$`, `;worker;usleep;`} {
			total := want.Matching(pattern).Total()
			if total == 0 {
				t.Fatalf("the profile has no %s", pattern)
			}
			got.RequireNear(t, total, 0.01, pattern)
		}
	}
}

func (r recording) pageLeadsToTheHolder(t *testing.T, b *browser.Browser) {
	b.Run(t, "wait", func(t *testing.T, p *browser.Tab) {
		p.Open("file://" + r.path("x.timeline.html"))
		p.Screenshot("timeline-whole")
		p.Choose(".sw-longest", p.Value(`[...$('.sw-longest').options].find((option) => option.text.includes('< look_up_price') && !option.text.includes('preempted')).value`))
		for i, want := range []string{"look_up_price", "reload_prices", "sort_catalogue"} {
			p.Expect(fmt.Sprintf(".sw-card:nth-child(%d)", i+1), want)
		}
		p.Screenshot("timeline-stall")
		p.Click(".sw-card:nth-child(2) button")
		p.Expect(".sw-explanation", "The graph shows shop/janitor-")
		p.Expect(".sw-top tbody", "work")
	})
}

func TestRefusals(t *testing.T) {
	command, directory := testkit.Stackweave(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(directory, "a.folded"), []byte("shop;main 1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	line := `{"time":"2026-01-01T00:00:00Z","event":"off-cpu","value":2000000000,"unit":"nanoseconds","process":"p","pid":1,"tid":1,"stack":[]}`
	if err := os.WriteFile(filepath.Join(directory, "a.json"), []byte(line), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"a.folded -o x.trace.json":             "others have no times",
		"a.json a.json -o x.firefox.json":      "only from one timeline",
		"a.json --base a.json -o x.trace.json": "cannot show a difference",
		"a.folded --from 1s":                   "--from needs a timeline",
		"a.folded --waits":                     "--waits needs a timeline",
		"a.json --from 3":                      "past the timeline's end, at 2s",
		"a.json --from 1s --to 0":              "--to must be after --from",
		"a.json --waits -o x.html":             "--waits cannot be used with",
	} {
		cmd := testkit.Command(t, command, strings.Fields("report "+args)...)
		cmd.Dir = directory
		if text, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(text), want) {
			t.Errorf("report %s: %v: %s", args, err, text)
		}
	}
}
