package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/stack"
)

func printSummary(w io.Writer, profile *stack.Profile, stats collector.Stats) {
	share := func(part int64) string {
		// Rounded down, so that 100% means all.
		return fmt.Sprintf("%.1f%%", float64(1000*part/max(stats.Samples, 1))/10)
	}
	complete := stats.Samples
	for _, count := range stats.Incomplete {
		complete -= count
	}
	lines := []string{fmt.Sprintf("%d samples in %.1f s: %s complete, %s finished in user space, %d lost",
		stats.Samples, profile.Duration.Seconds(), share(complete), share(stats.InUserSpace), stats.Lost)}
	if stats.Samples == 0 && len(profile.Samples) > 0 {
		lines[0] = fmt.Sprintf("%d stacks in %.1f s, from the profile that a runtime keeps of its heap", len(profile.Samples), profile.Duration.Seconds())
	} else if stats.Samples == 0 {
		lines[0] = fmt.Sprintf("0 samples in %.1f s, %d lost: the event did not occur in the recorded processes", profile.Duration.Seconds(), stats.Lost)
	}
	for _, reason := range slices.SortedFunc(maps.Keys(stats.Incomplete), func(a, b stack.Reason) int {
		return cmp.Or(cmp.Compare(stats.Incomplete[b], stats.Incomplete[a]), cmp.Compare(a, b))
	}) {
		lines = append(lines, fmt.Sprintf("  %d (%s) incomplete: %s", stats.Incomplete[reason], share(stats.Incomplete[reason]), reason))
	}
	if stats.Limited > 0 {
		lines = append(lines, fmt.Sprintf("  %d (%s) past the limits on labels", stats.Limited, share(stats.Limited)))
	}
	if hint := haskellHint(profile, stats.GHCVersions); hint != "" {
		lines = append(lines, hint)
	}
	for _, line := range slices.Concat(lines, profile.Notes, profile.ObjectNotes()) {
		_, _ = fmt.Fprintln(w, printable.String(line))
	}
}
