package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// Each cat is woken by what writes to its pipe. A process that a rule drops is not shown as a waker either.
func TestWakers(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	config := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(config, []byte("wakers: true\nrelabel_configs: [{source_labels: [comm], regex: bash, action: drop}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	a := start(t, t.TempDir(), "-e", "off-cpu", "--config", config, "--interval", "1s")
	for _, shell := range []string{"dash", "bash"} {
		testkit.Start(t, shell, "-c", "while :; do echo; sleep 0.05; done | cat >/dev/null")
	}
	a.await("both readers have been woken", func() bool {
		readers := a.folded("event=off-cpu&label=comm=cat")
		return readers.Matching(`;\[woken by dash\];.*write`).Total() > 0 && readers.Matching(`;\[waker not seen\]$`).Total() > 0
	})
	a.folded("event=off-cpu").RequireTotal(t, 0, `bash`)
}
