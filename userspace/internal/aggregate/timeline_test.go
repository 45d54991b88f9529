package aggregate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestFullTimelineKeepsTheLongWaitsAndCountsTheRest(t *testing.T) {
	limits := DefaultTimelineLimits
	limits.Moments = 100
	table := NewTimeline(limits)
	table.Type(stack.SampleType{Event: "off-cpu", Unit: "nanoseconds"})
	var total int64
	for i := range 10_000 {
		m := stack.Moment{Time: time.Duration(i) * time.Second, Value: int64(1 + i%7), Activity: stack.Activity{State: stack.Asleep}}
		if i%1000 == 999 {
			m.Value = 1e6
		}
		table.Add(m)
		total += m.Value
	}
	got, long := table.Finish(time.Time{}, 0, 0), 0
	for _, m := range got.Moments {
		if total -= m.Value; m.Value == 1e6 {
			long++
		}
	}
	want := fmt.Sprintf("The timeline was full, and left out %d events of at most 7 ns each, %.2f µs in all.", 10_000-len(got.Moments), float64(total)/1000)
	if long != 10 || cap(got.Moments) > 100 || len(got.Moments) < 70 || !slices.Equal(got.Notes, []string{want}) {
		t.Errorf("kept %d moments with %d long ones, and said %q, not %q", len(got.Moments), long, got.Notes, want)
	}
}

func TestTimelineTablesAreBounded(t *testing.T) {
	table := NewTimeline(TimelineLimits{Moments: 1000, Threads: 90, Frames: 200, NameBytes: 1 << 20, ContextBytes: 10_000})
	table.Type(stack.SampleType{Event: "crash", Unit: "count"})
	for i := range 100 {
		var m stack.Moment
		m.Thread, m.Context = table.Thread(stack.Thread{PID: 1, TID: i + 1}), table.Context(map[string]string{"id": fmt.Sprint(i)})
		m.Stack = table.Stack([]*stack.Location{stack.NewMarker(fmt.Sprint(i))})
		table.Add(m)
	}
	got, stackless, unlabelled := table.Finish(time.Time{}, 0, 0), 0, 0
	for i, m := range got.Moments {
		if name := got.Stacks[m.Stack][0].Name(0); name == Rare {
			stackless++
		} else if name != fmt.Sprintf("[%d]", i) {
			t.Errorf("moment %d is in %s", i, name)
		}
		if m.Context == 0 {
			unlabelled++
		}
	}
	notes := strings.Join(got.Notes, " ")
	for _, want := range []string{"left out 10 events", fmt.Sprintf(" %d events have [rare]", stackless), fmt.Sprintf(" %d events lost theirs", unlabelled)} {
		if len(got.Moments) != 90 || !strings.Contains(notes, want) {
			t.Errorf("%d moments, and no %q in %q", len(got.Moments), want, notes)
		}
	}
}
