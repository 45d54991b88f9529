package collector

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/source/perf"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

// beginWithoutBPF records from perf's copies of the stack. refusal is why BPF cannot be had.
func (c *Collector) beginWithoutBPF(refusal error) error {
	o := &c.options
	events := slices.Clone(c.events)
	// A crash is rare, and its absence is no reason to give up the other events.
	if i := slices.IndexFunc(events, func(e *trigger.Event) bool { return e.Kind == trigger.Crash }); i >= 0 && len(events) > 1 {
		events[i] = nil
	}
	samples, err := (*perf.Source)(nil), errors.New("a trace needs BPF")
	if o.Trace == nil {
		samples, err = perf.Start(perf.Config{
			Events: events, PIDs: o.PIDs, Command: o.Command, Cgroup: c.cgroup, Names: o.Names, ByThread: o.ByThread,
			MaxQueuedBytes: o.MemoryLimit / 4,
		})
	}
	if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Op == "fork/exec" {
		return err
	} else if err != nil {
		return fmt.Errorf("%w\nrecord without BPF: %w", refusal, err)
	}
	missing := samples.Missing()
	if slices.Contains(events, nil) {
		missing = "crashes, " + missing
	}
	lines := strings.Split(refusal.Error(), "\n")
	cause, _, _ := strings.Cut(lines[len(lines)-1], ": ")
	c.withoutBPF = fmt.Sprintf("Recorded without BPF, in unprivileged mode, from perf's copies of the stack (%s). Missing: %s.", cause, missing)
	c.stopSampling, c.since = samples.Stop, time.Now()
	c.listenTo(samples, nil)
	return nil
}
