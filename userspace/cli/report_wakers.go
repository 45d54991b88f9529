package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// mostWokenWaits is how many are shown, unless --top asks for fewer. Each takes several lines.
	mostWokenWaits = 8
	// mostWaitFrames reaches past a library's locks to their callers.
	mostWaitFrames = 14
)

// wokenWait is the time that one stack of a process has waited for one waker. Stacks hold the leaf first.
type wokenWait struct {
	Value   int64    `json:"value"`
	Process string   `json:"process"`
	Stack   []string `json:"stack"`
	// End is the marker between the two stacks, such as "woken by nginx" or "run queue".
	End        string   `json:"end"`
	WakerStack []string `json:"waker_stack"`
}

// wokenWaits returns the heaviest pairs of a profile that is split by wakers, since the top functions of such a
// profile are only the kernel's few ways to wake a thread.
func (v *view) wokenWaits(p *stack.Profile, column int) []*wokenWait {
	var waits []*wokenWait
	known := map[string]*wokenWait{}
	for _, sample := range p.Samples {
		at := slices.IndexFunc(sample.Stack, (*stack.Location).EndsWait)
		if at < 0 || sample.Values[column] <= 0 {
			continue
		}
		marker := printable.String(sample.Stack[at].Name(0)) // in brackets
		wait := &wokenWait{
			Process: printable.String(sample.Process), Stack: waitFrames(sample.Stack[at+1:]),
			End: marker[1 : len(marker)-1], WakerStack: waitFrames(sample.Stack[:at]),
		}
		key := fmt.Sprintf("%q", []any{wait.Process, wait.Stack, wait.End, wait.WakerStack})
		if known[key] == nil {
			known[key], waits = wait, append(waits, wait)
		}
		known[key].Value += sample.Values[column]
	}
	slices.SortStableFunc(waits, func(a, b *wokenWait) int { return cmp.Compare(b.Value, a.Value) })
	return waits[:min(len(waits), mostWokenWaits, cmp.Or(v.count, mostWokenWaits))]
}

// waitFrames names the leaf end of a stack, without the kernel's part unless that is all.
func waitFrames(frames []*stack.Location) []string {
	if user := slices.IndexFunc(frames, func(l *stack.Location) bool { return l.Kind != stack.Kernel }); user >= 0 {
		frames = frames[user:]
	}
	names := []string{}
	for _, location := range frames {
		for i := range location.Depth() {
			if len(names) == mostWaitFrames {
				return append(names, "…")
			}
			names = append(names, printable.String(location.Name(i)))
		}
	}
	return names
}

func (e *eventSummary) printWokenWaits(text *bytes.Buffer) {
	for _, wait := range e.Waits {
		fmt.Fprintf(text, "\n%s (%.1f%%) in %s\n      %s\n  %s\n", stacktable.Amount(wait.Value, e.Unit), stacktable.Percent(wait.Value, e.Total),
			cmp.Or(wait.Process, "all"), cmp.Or(strings.Join(wait.Stack, " < "), "(no stack)"), wait.End)
		if len(wait.WakerStack) > 0 {
			fmt.Fprintf(text, "      %s\n", strings.Join(wait.WakerStack, " < "))
		}
	}
}
