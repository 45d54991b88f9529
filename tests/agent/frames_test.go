package agent

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestAnswersAreNarrowedByFrame(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	a := start(t, t.TempDir(), "-F", "499", "--interval", "1h")
	a.get("/healthz")
	work := programs(t, "first")[0]
	testkit.Run(t, work, "200")
	testkit.Run(t, "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100")

	all, focused, rest := a.folded("label=comm=first"), a.folded("label=comm=first&focus=^inner$"), a.folded("label=comm=first&ignore=^inner$")
	focused.RequireShare(t, 1, ";inner")
	if rest.Matching(";inner").Total() != 0 || focused.Total()+rest.Total() != all.Total() {
		t.Errorf("of\n%s\nfocus keeps\n%s\nand ignore\n%s", all, focused, rest)
	}
	reading, hidden := a.folded("label=comm=dd"), a.folded("label=comm=dd&hide_kernel=true")
	reading.RequireShare(t, 0.5, `_\[k\]$`)
	if hidden.Matching(`_\[k\]`).Total() != 0 || hidden.Total() != reading.Total() {
		t.Errorf("without the kernel:\n%s", hidden)
	}
	testkit.Start(t, work, "60000")
	testkit.Start(t, "dd", "if=/dev/urandom", "of=/dev/null")
	if live := a.get("/debug/pprof/profile?seconds=1&format=folded&ignore=inner"); strings.Contains(live, ";inner") || !strings.Contains(live, "dd;") {
		t.Errorf("the next second:\n%s", live)
	}
	for _, query := range []string{"focus=(", "focus=a&focus=b", "hide_kernel=perhaps", "ignore=" + url.QueryEscape(strings.Repeat("(.*){999}", 400))} {
		if status, body := a.send(http.DefaultClient, a.request("/api/v1/profile?"+query)); status != http.StatusBadRequest {
			t.Errorf("%.30s: %d %.200s", query, status, body)
		}
	}
}
