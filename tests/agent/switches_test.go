package agent

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestSwitchesAreWholeFromTheStart(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	// Each byte wakes a process.
	testkit.Start(t, "sh", "-c", "dd if=/dev/zero bs=1 | dd bs=1 | dd bs=65536 of=/dev/null")
	a := start(t, t.TempDir(), "-e", "off-cpu", "--interval", "1s")
	a.finishInterval()
	a.folded("event=off-cpu").RequireComplete(t, 0.97)
	if samples, handedOver := a.metric("samples_total"), a.metric("user_space_samples_total"); samples < 100 || handedOver > 100 {
		t.Errorf("%v of %v stacks were handed over", handedOver, samples)
	}
}
