package agent

import (
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/stack"
)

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
