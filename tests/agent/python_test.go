package agent

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestPythonIsNamedInTheHistory(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	a := start(t, t.TempDir(), "-F", "199", "--interval", "500ms")
	testkit.Run(t, "/usr/bin/python3", "-S", "../python/testdata/chains.py", "method", "1")
	a.finishInterval()
	a.folded("label=comm=python3").RequireShare(t, 0.85, `;<module> \(chains\.py\);main \(chains\.py\);method \(chains\.py\)`)
}
