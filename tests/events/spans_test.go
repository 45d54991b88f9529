package events

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
)

const (
	publisher, worker = "testdata/spans/publish.c", "testdata/spans/work.c"
	paying            = ` span_id=2021222324252627 trace_id=101112131415161718191a1b1c1d1e1f$`
	browsing          = ` span_id=b0b1b2b3b4b5b6b7 trace_id=a0a1a2a3a4a5a6a7a8a9aaabacadaeaf$`
)

// buildSpans takes "COMPILER program|linked|loaded FLAG…". The flags are for the file that has the variable.
func buildSpans(t *testing.T, how string) string {
	t.Helper()
	words := strings.Fields(how)
	compile := []string{"-O2", "-fno-optimize-sibling-calls", "-pthread"}
	build := func(name string, args ...string) string {
		return testkit.Build(t, name, words[0], slices.Concat(compile, args)...)
	}
	if words[1] == "program" {
		return build("work", append(words[2:], "-Wl,--export-dynamic-symbol=otel_thread_ctx_v1", worker, publisher)...)
	}
	library := build("libpublish.so", append(words[2:], "-shared", "-fPIC", publisher)...)
	if words[1] == "loaded" {
		return build("work", `-DLOADED="`+library+`"`, worker)
	}
	return build("work", worker, library)
}

func TestSpansUnderEachModelOfThreadLocalStorage(t *testing.T) {
	for _, how := range []string{
		"gcc program -pie", "gcc program -static-pie",
		"gcc linked -mtls-dialect=gnu2", "gcc linked -mtls-dialect=gnu", "gcc linked -ftls-model=initial-exec",
		"gcc linked -mtls-dialect=gnu2 -Wl,-Bsymbolic", "gcc linked -fvisibility=protected -ftls-model=initial-exec",
		"gcc loaded -mtls-dialect=gnu2", "gcc loaded -mtls-dialect=gnu",
		"musl-gcc linked -mtls-dialect=gnu", "musl-gcc loaded -mtls-dialect=gnu2",
	} {
		t.Run(how, func(t *testing.T) {
			// With no room to spare beside the thread pointer, glibc gives a loaded library a block of its own.
			t.Setenv("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=0")
			all := labelled.Stacks(t, testkit.RecordEvents(t, "-F", "1999", "--", buildSpans(t, how), "6"), "cpu-clock")
			// It takes a moment to learn of a library that is on no stack.
			all.Matching(`;pay;`).RequireShare(t, 0.4, paying)
			all.Matching(`;browse;`).RequireShare(t, 0.4, browsing)
			all.Matching(`;pay;.* `).RequireShare(t, 1, paying)
			all.Matching(`;browse;`).RequireTotal(t, 0, paying)
			all.Matching(`;(detached|half_written|outside_a_trace|before_any);`).RequireShare(t, 1, `^\S+$`)
		})
	}
}

func TestReportAndPprofFilterOnASpan(t *testing.T) {
	r := testkit.RecordEvents(t, "-F", "1999", "--", buildSpans(t, "gcc program"), "12")
	report := func(args ...string) testkit.Folded {
		output := filepath.Join(t.TempDir(), "some.folded")
		testkit.Run(t, testkit.Stackweave(t), append([]string{"report", r.Path, "-o", output}, args...)...)
		return testkit.ReadFolded(t, output)
	}
	all, pay := report(), report("--label", "span_id=2021222324252627")
	pay.RequireShare(t, 0.99, `;pay`)
	pay.RequireNear(t, all.Matching(`;pay`).Total(), 0.05, ``)
	report("--label", "trace_id=~a0.*", "--label", "comm=work").RequireShare(t, 0.99, `;browse`)
	report("--label", "trace_id=").RequireTotal(t, 0, `;(pay|browse);`)
	top, _ := testkit.Run(t, "go", "tool", "pprof", "-symbolize=none", "-top", "-tagfocus", "span_id=b0b1b2b3b4b5b6b7", r.Path)
	if !strings.Contains(top, " browse") || strings.Contains(top, " pay") {
		t.Errorf("pprof shows:\n%s", top)
	}
	testkit.RequireText(t, refusal(t, "report", r.Path, "--label", "route"), "--label", "NAME=VALUE")
}
