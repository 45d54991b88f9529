package export

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/filter"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	ms          = time.Millisecond
	hostileName = "</script><img src=x onerror=alert(1)>\x1b"
)

// queue is a second in which holder works under a lock, and then first and second get it in turn.
func queue() *stack.Profile {
	t := &stack.Timeline{
		Types: []stack.SampleType{{Event: "wall", Unit: "nanoseconds"}, {Event: "page-faults", Unit: "count"}},
		Start: time.Unix(1_700_000_000, 5), Duration: time.Second, Notes: []string{"3 samples were lost."},
		Threads: []stack.Thread{{}, {Process: "shop", Name: "holder", PID: 7, TID: 8}, {Process: "shop", Name: "first", PID: 7, TID: 9},
			{Process: "shop", Name: "second", PID: 7, TID: 10}, {Process: "mill", Name: hostileName, PID: 20, TID: 20}, {Process: "[interrupt]"}},
		Stacks: [][]*stack.Location{nil}, Contexts: []map[string]string{nil, {"route": "/cart"}, {"route": "/cart/add", "user": hostileName}},
	}
	in := func(folded string) int32 {
		var frames []*stack.Location
		for _, name := range slices.Backward(strings.Split(folded, ";")) {
			frames = append(frames, FoldedFrame(name))
		}
		t.Stacks = append(t.Stacks, frames)
		return int32(len(t.Stacks) - 1)
	}
	add := func(from, length, queued time.Duration, a stack.Activity) {
		t.Moments = append(t.Moments, stack.Moment{Time: from, Value: int64(length), Queued: queued, Activity: a})
	}
	lock := in("main;serve;lock;futex_wait_[k]")
	add(0, 900*ms, 0, stack.Activity{Thread: 4, State: stack.Asleep, Stack: in("main;poll"), Waker: 5})
	add(200*ms, 410*ms, 10*ms, stack.Activity{Thread: 2, State: stack.Asleep, Stack: lock, Context: 1, Waker: 1, WakerStack: in("main;reload;unlock")})
	add(210*ms, 420*ms, 10*ms, stack.Activity{Thread: 3, State: stack.Asleep, Stack: lock, Context: 2, Waker: 2, WakerStack: in("main;serve;unlock")})
	leaves := []int32{in("main;reload;sort;swap"), in("main;reload;sort;compare"), in("main;reload;sort;move")}
	for i := range 4 {
		add(250*ms+time.Duration(i)*100*ms, 100*ms, 0, stack.Activity{Thread: 1, State: stack.Running, Stack: leaves[i%3]})
	}
	add(700*ms+1, 50*ms, 50*ms, stack.Activity{Thread: 1, State: stack.Preempted, Stack: in("main;tidy")})
	add(950*ms, 3, 0, stack.Activity{Thread: 4, Type: 1, Stack: in("main;" + hostileName)})
	return timeline.Sum(t, false).Profile
}

// spelt gives each moment as text, free of the order of the tables.
func spelt(t *stack.Timeline) (lines []string) {
	names := func(index int32) (all []string) {
		for _, l := range t.Stacks[index] {
			all = append(all, fmt.Sprint(timeline.Names([]*stack.Location{l}), l.Kind))
		}
		return all
	}
	for _, m := range t.Moments {
		lines = append(lines, fmt.Sprintln(t.Start.Add(m.Time).UnixNano(), m.Value, m.Queued, t.Types[m.Type], m.State,
			t.Threads[m.Thread], names(m.Stack), t.Contexts[m.Context], t.Threads[m.Waker], names(m.WakerStack)))
	}
	return append(lines, fmt.Sprintln(t.Duration, t.Notes))
}

func TestTimelinesAreReadBackAsTheyWere(t *testing.T) {
	for _, format := range []Format{Chrome, ChromeGzip, Firefox, FirefoxGzip} {
		data := written(t, format, queue(), Options{})
		if got, want := spelt(read(t, data).Timeline), spelt(queue().Timeline); !slices.Equal(got, want) {
			t.Errorf("%s gave\n%q, not\n%q", format, got, want)
		}
		if format.ContentType() == "application/json" && (!json.Valid(data) || bytes.Contains(data, []byte("\x1b"))) {
			t.Errorf("%s is no clean JSON", format)
		}
	}
}

func TestTimelinesAsUsersSaveThem(t *testing.T) {
	traced := strings.Split(tracedLines, "\n")[1]
	for _, clean := range [][]byte{written(t, Chrome, queue(), Options{}), written(t, Firefox, queue(), Options{}), []byte(traced)} {
		var indented bytes.Buffer
		check(t, json.Indent(&indented, clean, "", "  "))
		saved := []string{"\ufeff" + strings.ReplaceAll(string(clean), "\n", "\r\n")}
		if string(clean) != traced {
			saved = append(saved, indented.String())
		}
		for _, text := range saved {
			if got, want := spelt(read(t, []byte(text)).Timeline), spelt(read(t, clean).Timeline); !slices.Equal(got, want) {
				t.Errorf("%.40q gave\n%q, not\n%q", text, got, want)
			}
		}
	}
}

func TestTooManySumsAreRefusedBeforeTheyAreMade(t *testing.T) {
	whole := &stack.Timeline{Types: make([]stack.SampleType, maxTypes), Moments: make([]stack.Moment, maxValues/maxTypes)}
	check(t, checkSumsFit(whole))
	for i := range whole.Moments {
		whole.Moments[i].Stack = int32(i)
	}
	if checkSumsFit(whole) == nil {
		t.Error("as many distinct samples were accepted")
	}
}

func TestAProcessCannotPassForAnInterrupt(t *testing.T) {
	whole := queue().Timeline
	whole.Threads[1].Process = "[interrupt]"
	folded := string(written(t, Folded, timeline.Sum(whole, false).Profile, Options{Event: "wall"}))
	if !strings.Contains(folded, "poll;[woken by an interrupt] ") || !strings.Contains(folded, "[woken by [interrupt]];main;reload;unlock ") {
		t.Errorf("got\n%s", folded)
	}
}

func TestSumsOfATimeline(t *testing.T) {
	wall := Options{Event: "wall"}
	part := timeline.Clip(queue().Timeline, 500*ms, 615*ms)
	requireFolded(t, timeline.Sum(part, false).Profile, wall, `mill;main;poll;[waker not seen] 115000000
shop;main;reload;sort;swap 100000000
shop;main;serve;lock;futex_wait_[k];[run queue] 10000000
shop;main;serve;lock;futex_wait_[k];[waker not seen] 115000000
shop;main;serve;lock;futex_wait_[k];[woken by shop];main;reload;unlock 100000000
`)
	f, _ := filter.New("unlock", "", true)
	f.Labels, _ = filter.NewLabels([]string{"route=/cart"})
	kept := timeline.Sum(timeline.Filter(queue().Timeline, f), true).Profile
	requireFolded(t, kept, wall, `shop/first-9;main;serve;lock;[run queue] 10000000
shop/first-9;main;serve;lock;[woken by shop/holder];main;reload;unlock 400000000
`)
	for _, format := range []Format{Chrome, Firefox, TimelinePage} {
		for _, gone := range []string{"tidy", "mill", "/cart/add", "futex_wait"} {
			if bytes.Contains(written(t, format, kept, Options{}), []byte(gone)) {
				t.Errorf("%s still has %s", format, gone)
			}
		}
	}
}

func TestChainLeadsThroughAQueueToTheHolder(t *testing.T) {
	whole := queue().Timeline
	tracks := timeline.Tracks(whole)
	places := timeline.Places(whole, tracks, func(stack.Moment) bool { return true })
	want := []timeline.Place{{Longest: 2, Count: 2, Median: 410 * ms}, {Longest: 7, Count: 1, Median: 50 * ms}, {Count: 1, Median: 900 * ms, Idle: true}}
	if !reflect.DeepEqual(places, want) {
		t.Errorf("the places are %v", places)
	}
	var got []string
	for _, link := range timeline.Chain(whole, tracks, 2) {
		got = append(got, fmt.Sprint(whole.Threads[whole.Moments[link.Wait].Waker].Name, " ", link.Asleep, link.Names, link.Spent))
	}
	if !slices.Equal(got, []string{"first true [lock serve main] 390ms", "holder false [sort reload main] 390ms"}) {
		t.Errorf("the chain is %q", got)
	}
}

// starved is queue, but first is woken before second begins to wait, and then gets no CPU.
func starved() *stack.Profile {
	whole := queue().Timeline
	whole.Moments[1].Queued = 405 * ms
	return timeline.Sum(whole, false).Profile
}

func TestChainEndsAtAWakerThatWaitedForACPU(t *testing.T) {
	whole := starved().Timeline
	if links := timeline.Chain(whole, timeline.Tracks(whole), 2); len(links) != 1 || links[0].Asleep || links[0].Spent != 400*ms {
		t.Errorf("the chain is %+v", links)
	}
}

// Perfetto takes events in order of time, the longer first. It refuses slices that overlap without nesting, and arrows
// that end before they have begun.
func TestSlicesNestAndArrowsBeginFirst(t *testing.T) {
	random, whole := rand.New(rand.NewPCG(1, 2)), queue().Timeline
	whole.Moments = nil
	for at := time.Duration(1); at < 990*ms; at += time.Duration(random.IntN(300_000)) {
		m := stack.Moment{Time: at, Value: random.Int64N(2e6)}
		m.Thread, m.State, m.Stack = 1+random.Int32N(4), stack.State(random.IntN(4)), random.Int32N(int32(len(whole.Stacks)))
		if m.State == stack.Asleep {
			m.Waker, m.Queued = random.Int32N(6), time.Duration(random.Int64N(2))*time.Duration(m.Value/3)
		}
		whole.Moments = append(whole.Moments, m)
	}
	type event struct {
		Ph      string
		TID     int
		TS, Dur float64
		Bind    string `json:"bind_id"`
		Out     bool   `json:"flow_out"`
	}
	var file struct{ TraceEvents []event }
	check(t, json.Unmarshal(written(t, Chrome, timeline.Sum(whole, false).Profile, Options{}), &file))
	slices.SortStableFunc(file.TraceEvents, func(a, b event) int { return cmp.Or(cmp.Compare(a.TS, b.TS), cmp.Compare(b.Dur, a.Dur)) })
	ends, begun, arrows := map[int][]float64{}, map[string]bool{}, 0
	for _, e := range file.TraceEvents {
		from, to := math.Round(1000*e.TS), math.Round(1000*e.TS)+math.Round(1000*e.Dur)
		open := slices.DeleteFunc(ends[e.TID], func(end float64) bool { return end <= from })
		if ends[e.TID] = append(open, to); to < from || len(open) > 0 && to > open[len(open)-1] {
			t.Fatalf("%+v does not nest", e)
		}
		if e.Bind == "" {
			continue
		}
		if e.Out == begun[e.Bind] {
			t.Fatalf("%+v is out of order", e)
		}
		begun[e.Bind], arrows = e.Out, arrows+1
	}
	for id, open := range begun {
		if open {
			t.Errorf("arrow %s has no end", id)
		}
	}
	if arrows < 500 {
		t.Errorf("only %d ends of arrows", arrows)
	}
}

const tracedLines = `listening on :8080
{"time":"2026-01-01T00:00:01Z","event":"cpu-clock","value":1,"unit":"samples","process":"shop","pid":7,"thread":"a","tid":8,"cpu":0,"stack":[{"function":"f"},{"function":"main"}]}
no newline{"time":"2026-01-01T00:00:00Z","event":"off-cpu","value":900,"unit":"nanoseconds","process":"shop","pid":7,"thread":"a","tid":8,"cpu":0,"stack":[{"function":"schedule_[k]"}]}
{"time":"2026-01-01T00:00:01Z","level":"INFO","msg":"a line of the program's own log"}
{"time":"2026-01-01T00:00:02Z","event":"cpu-cl`

func TestTraceIsReadAmongOtherLines(t *testing.T) {
	p := read(t, []byte(tracedLines))
	requireFolded(t, p, onCPU, "shop;main;f 1\n")
	requireFolded(t, p, Options{Event: "off-cpu"}, "shop;schedule_[k] 900\n")
	if first := p.Timeline.Moments[0]; p.Duration != time.Second || !first.IsWait() || !slices.Equal(p.Notes, []string{"Lines that are no events were skipped: 3."}) {
		t.Errorf("it lasts %v, begins with %+v, and says %q", p.Duration, first, p.Notes)
	}
}

func TestDamagedTimelinesAreRefused(t *testing.T) {
	chrome, firefox := string(written(t, Chrome, queue(), Options{})), string(written(t, Firefox, queue(), Options{}))
	for _, c := range []struct{ file, old, new, want string }{
		{chrome[:len(chrome)/4], "", "", "cut short"},
		{firefox[:len(firefox)-200], "", "", "cut short"},
		{chrome, `"version":1`, `"version":2`, "has version 2"},
		{chrome, `"parent":0`, `"parent":1`, "comes before its caller"},
		{chrome, `"sf":`, `"sf":999`, "there is no stack"},
		{chrome, `"value":900000000`, `"value":9000000000000000000`, "out of range"},
		{chrome, `"event":1`, `"event":2`, "no known state or event"},
		{chrome, `"name":"main"`, `"name":"` + strings.Repeat("x", maxValueBytes+1<<20) + `"`, "more than 8 MiB"},
		{firefox, `"preprocessedProfileVersion":60`, `"preprocessedProfileVersion":70`, "has rewritten"},
		{firefox, `"frame":[0`, `"frame":[999`, "past the end"},
		{`{"traceEvents":[]}`, "", "", "only Stackweave's own"},
		{"[\r\n  {\r\n    \"ph\": \"X\"", "", "", "only Stackweave's own"},
		{chrome, `"event":"wall"`, `"event":"` + strings.Repeat("x", maxEventBytes+1) + `"`, "name has more than"},
	} {
		if _, err := Read(strings.NewReader(strings.Replace(c.file, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40s: got %v, want %q", c.new, err, c.want)
		}
	}
	if err := Write(io.Discard, Chrome, shop(), Options{}); err != ErrNoTimeline {
		t.Errorf("a profile without times gave %v", err)
	}
}
