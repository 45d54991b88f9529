package agent

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestAnswersAreNarrowedByAGoroutinesLabels(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	program := testkit.BuildGo(t, "go", "labels", "../golang/testdata/labels/main.go")
	a := start(t, t.TempDir(), "-F", "1999", "--interval", "1s")
	testkit.Run(t, program, "600ms", "split", "unbounded")
	a.finishInterval()
	paying := a.folded("label=route=/pay")
	paying.RequireShare(t, 0.95, `;main.pay`)
	a.folded("label=route=/browse").RequireNear(t, paying.Total()/3, 0.35, `;main.browse`)
	a.folded("label=parity=1").RequireNear(t, a.folded("label=parity=0").Total(), 0.3, `;main.browse`)
}
