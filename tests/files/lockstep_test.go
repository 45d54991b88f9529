package files

import (
	"strconv"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestWorkInStepWithTheClock(t *testing.T) {
	program := testkit.Build(t, "lockstep", "gcc", "-O2", "testdata/lockstep.c")
	forEachRecorder(t, func(t *testing.T, record recorder) {
		for _, c := range []struct {
			frequency int64
			period    time.Duration
		}{{1000, time.Millisecond}, {500, 200 * time.Microsecond}, {997, time.Second / 997}} {
			profile := record(t, "-F", strconv.FormatInt(c.frequency, 10), "--", program, strconv.Itoa(int(c.period)))
			profile.RequireShare(t, 0.38, ";tick")
			profile.RequireShare(t, 0.38, ";tock")
			profile.RequireNear(t, c.frequency, 0.2, "")
		}
	})
}
