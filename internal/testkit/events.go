package testkit

import (
	"path/filepath"
	"testing"
)

// Recording is a saved profile that can hold several events.
type Recording struct{ Path, Stdout, Summary string }

// RecordEvents runs "stackweave record" with the arguments.
func RecordEvents(t testing.TB, args ...string) Recording {
	t.Helper()
	NeedRoot(t)
	r := Recording{Path: filepath.Join(t.TempDir(), "profile.pb.gz")}
	r.Stdout, r.Summary = Run(t, Stackweave(t), append([]string{"record", "-o", r.Path}, args...)...)
	return r
}

// Select returns the stacks of one event.
func (r Recording) Select(t testing.TB, event string) Folded {
	t.Helper()
	output := filepath.Join(t.TempDir(), "profile.folded")
	Run(t, Stackweave(t), "report", r.Path, "--select", event, "-o", output)
	return ReadFolded(t, output)
}

// RequireTotal fails the test unless the stacks that match add up to exactly this value.
func (f Folded) RequireTotal(t testing.TB, want int64, pattern string) {
	t.Helper()
	if got := f.Matching(pattern).Total(); got != want {
		t.Errorf("%s has %d, want %d; the profile:\n%s", pattern, got, want, f)
	}
}

// RequireNear is RequireTotal with a tolerance, which is a share of want. To want nothing fails, as it proves nothing.
func (f Folded) RequireNear(t testing.TB, want int64, tolerance float64, pattern string) {
	t.Helper()
	got := f.Matching(pattern).Total()
	if ratio := float64(got) / float64(want); want == 0 || ratio < 1-tolerance || ratio > 1+tolerance {
		t.Errorf("%s has %d, want within %g%% of %d; the profile:\n%s", pattern, got, 100*tolerance, want, f)
	}
}
