package testkit

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// Record runs "stackweave record" with the arguments, and returns the profile and the summary.
func Record(t testing.TB, args ...string) (profile Folded, summary string) {
	t.Helper()
	output := filepath.Join(t.TempDir(), "profile.folded")
	_, summary = recordTo(t, output, args)
	return ReadFolded(t, output), summary
}

func recordTo(t testing.TB, output string, args []string) (stdout, summary string) {
	t.Helper()
	NeedRoot(t)
	stdout, summary = Run(t, Stackweave(t), append([]string{"record", "-o", output}, args...)...)
	// A program that the kernel refuses must not pass for one that works.
	if strings.Contains(summary, "without BPF") {
		t.Fatal(summary)
	}
	return stdout, summary
}

// Recording is a saved profile that can hold several events.
type Recording struct{ Path, Stdout, Summary string }

// RecordEvents is Record for a profile that is kept as a file, with all its events and labels.
func RecordEvents(t testing.TB, args ...string) Recording {
	t.Helper()
	r := Recording{Path: filepath.Join(t.TempDir(), "profile.pb.gz")}
	r.Stdout, r.Summary = recordTo(t, r.Path, args)
	return r
}

// Select returns the stacks of one event.
func (r Recording) Select(t testing.TB, event string) Folded {
	t.Helper()
	output := filepath.Join(t.TempDir(), "profile.folded")
	Run(t, Stackweave(t), "report", r.Path, "--select", event, "-o", output)
	return ReadFolded(t, output)
}

// RecordMemory is RecordEvents, with the sampler of malloc installed in a directory of the test's.
func RecordMemory(t testing.TB, args ...string) Recording {
	t.Helper()
	t.Setenv("CACHE_DIRECTORY", t.TempDir())
	return RecordEvents(t, args...)
}

// RequireNoHeap fails the test unless "record -e heap" refuses a command, and says why.
func RequireNoHeap(t testing.TB, why string, command ...string) {
	t.Helper()
	NeedRoot(t)
	t.Setenv("CACHE_DIRECTORY", t.TempDir())
	args := append([]string{"record", "-e", "heap", "-o", filepath.Join(t.TempDir(), "heap.pb.gz"), "--"}, command...)
	if output, err := Command(t, Stackweave(t), args...).CombinedOutput(); err == nil || !strings.Contains(string(output), why) {
		t.Errorf("heap was not refused: %v\n%s", err, output)
	}
}

// WalkersDiffer returns the counts that a summary gives under STACKWEAVE_COMPARE_WALKERS.
func WalkersDiffer(t testing.TB, summary string) (differ, compared int) {
	t.Helper()
	_, counts, _ := strings.Cut(summary, "The walkers differ on ")
	if _, err := fmt.Sscanf(counts, "%d of %d", &differ, &compared); err != nil {
		t.Fatalf("no stacks were compared: %s", summary)
	}
	return differ, compared
}
