package testkit

import (
	"path/filepath"
	"strings"
	"testing"
)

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
