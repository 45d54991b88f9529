package agent

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The list names enough frames to see past abort() and its helpers. The crash event has the whole stack.
const (
	listedFrames     = 8
	listedNameLength = 80
)

func crashOf(event collector.Event) history.Crash {
	crash := history.Crash{
		Time: event.Time.UnixMilli(), Process: event.Process, PID: event.PID, Signal: unix.SignalName(event.Signal),
		Thread: event.Thread, Labels: event.Labels,
	}
	for _, location := range event.Stack {
		for i := 0; location.Kind != stack.Kernel && i < location.Depth() && len(crash.Frames) < listedFrames; i++ {
			crash.Frames = append(crash.Frames, shorten(printable.String(location.Name(i)), listedNameLength))
		}
	}
	return crash
}

func shorten(text string, letters int) string {
	if runes := []rune(text); len(runes) > letters {
		return string(runes[:letters-1]) + "…"
	}
	return text
}

// crashes returns those of a range that pass a filter, as the page lists them.
func (a *agent) crashes(from, to time.Time, filter aggregate.Filter) []history.Crash {
	listed := []history.Crash{}
	for _, crash := range a.history.Crashes(from, to) {
		if filter.Owner(&stack.Sample{Process: crash.Process, Thread: crash.Thread, Labels: crash.Labels}) {
			crash.Frames, crash.Labels = append([]string{}, crash.Frames...), nil
			listed = append(listed, crash)
		}
	}
	return listed
}
