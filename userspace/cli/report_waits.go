package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// defaultWaits is how many are printed without --top. Each takes several lines.
const defaultWaits = 5

// longWait is the longest wait with one stack, and the form of --waits --json. Stacks hold the leaf first.
type longWait struct {
	threadStack
	Time   time.Duration `json:"time_ns"`
	Length time.Duration `json:"length_ns"`
	Queued time.Duration `json:"queued_ns"`
	// Count and Median are of all sleeps with the stack, or of all preemptions.
	Count     int               `json:"count"`
	Median    time.Duration     `json:"median_ns"`
	Idle      bool              `json:"idle"`
	Context   map[string]string `json:"context,omitempty"`
	Wakers    []waitWaker       `json:"wakers"`
	Preempted bool              `json:"preempted"`
}

type threadStack struct {
	Thread string   `json:"thread"`
	TID    int      `json:"tid"`
	Stack  []string `json:"stack"`
}

// waitWaker ended the wait, or that of the waker before it.
type waitWaker struct {
	threadStack
	Time      time.Duration `json:"time_ns"`
	Meanwhile *meanwhile    `json:"meanwhile,omitempty"`
}

type meanwhile struct {
	State  string        `json:"state"`
	Length time.Duration `json:"length_ns"`
	Stack  []string      `json:"stack"`
}

var stateWords = map[bool]string{false: "busy", true: "asleep"}

// longestWaits lists those that the flags keep. Their wakers are looked for among all.
func (r *report) longestWaits(t *stack.Timeline, count int) []longWait {
	kept := timeline.KeptBy(t, r.filter)
	tracks, waits := timeline.Tracks(t), []longWait{}
	in := func(thread, index int32) threadStack {
		return threadStack{timeline.ThreadName(t.Threads[thread]), t.Threads[thread].TID, timeline.Names(t.Stacks[index])}
	}
	for _, place := range timeline.Places(t, tracks, func(m stack.Moment) bool { return kept(m) && r.timeline.overlaps(t, m) }) {
		m := t.Moments[place.Longest]
		wait := longWait{
			in(m.Thread, m.Stack), m.Time, time.Duration(m.Value), m.Queued, place.Count, place.Median, place.Idle, t.Contexts[m.Context],
			[]waitWaker{}, m.State == stack.Preempted,
		}
		for _, link := range timeline.Chain(t, tracks, place.Longest) {
			m := t.Moments[link.Wait]
			waker := waitWaker{threadStack: in(m.Waker, m.WakerStack), Time: m.Woken()}
			if link.Spent > 0 {
				waker.Meanwhile = &meanwhile{stateWords[link.Asleep], link.Spent, link.Names}
			}
			wait.Wakers = append(wait.Wakers, waker)
		}
		if waits = append(waits, wait); len(waits) == count {
			break
		}
	}
	return waits
}

func (r *report) printWaits(cmd *cobra.Command, p *stack.Profile) error {
	if p.Timeline == nil {
		return errors.New("--waits takes one timeline")
	}
	count := defaultWaits
	if cmd.Flags().Changed("top") {
		count = r.view.count
	}
	waits := r.longestWaits(p.Timeline, count)
	if r.json {
		return printJSON(cmd.OutOrStdout(), map[string]any{"waits": waits, "notes": append([]string{}, p.Notes...)})
	}
	var text bytes.Buffer
	for _, wait := range waits {
		wait.print(&text)
	}
	if len(waits) == 0 {
		text.WriteString("no waits\n")
	}
	for _, note := range p.Notes {
		fmt.Fprintf(&text, "note: %s\n", printable.String(note))
	}
	_, err := text.WriteTo(cmd.OutOrStdout())
	return err
}

func (w *longWait) print(text io.Writer) {
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(text, format+"\n", args...) }
	length := func(d time.Duration) string { return stacktable.Amount(int64(d), "nanoseconds") }
	frames := func(names []string) { line("      %s", cmp.Or(strings.Join(names, " < "), "(no stack)")) }
	how, others, alike := "", "the only wait with this stack", "with this stack"
	if w.Preempted {
		how, others, alike = " for a CPU", "the only preemption", "preemptions"
	} else if len(w.Wakers) > 0 {
		how = fmt.Sprintf(" (%s of it on the run queue)", length(w.Queued))
	}
	if w.Count > 1 {
		others = fmt.Sprintf("the median of %d %s is %s", w.Count, alike, length(w.Median))
	}
	if w.Idle {
		others += "; a thread is here most of the time"
	}
	line("%s waited %s%s from %.6fs; %s", w.Thread, length(w.Length), how, w.Time.Seconds(), others)
	frames(w.Stack)
	if len(w.Context) > 0 {
		line("  labels: %s", timeline.Labels(w.Context))
	}
	for _, waker := range w.Wakers {
		line("  woken at %.6fs by %s", waker.Time.Seconds(), waker.Thread)
		if len(waker.Stack) > 0 {
			frames(waker.Stack)
		}
		if m := waker.Meanwhile; m != nil {
			line("  which until then was %s for %s in", m.State, length(m.Length))
			frames(m.Stack)
		}
	}
	line("")
}
