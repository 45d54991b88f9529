package agent

import (
	"errors"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The agent may take a second to notice a process, so the waits that are measured begin only once it has.
func TestParkedGoroutines(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	program := testkit.Command(t, testkit.BuildGo(t, "go", "waits", "../parked/testdata/waits/main.go"), "2s", "1")
	var output strings.Builder
	program.Stderr = &output
	begin := must(program.StdinPipe())(t)
	a := start(t, t.TempDir(), "-e", "parked", "-F", "99", "--interval", "1s")
	if err := program.Start(); err != nil {
		t.Fatal(err)
	}
	a.await("the program is followed", func() bool { return a.folded("event=parked").Matching(`;main.idle;`).Total() > 0 })
	if err := errors.Join(begin.Close(), program.Wait()); err != nil {
		t.Fatal(err)
	}
	a.finishInterval()
	waited := testkit.Waited(t, output.String(), "onMutex")
	a.folded("event=parked&label=comm=waits").RequireNear(t, waited, 0.1, `;main.onMutex;`)
	a.folded("event=parked&label=tenant=zenith").RequireNear(t, waited/4, 0.1, `;main.onMutex;`)
}
