package agent

import (
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/browser"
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

// The library is on no stack, and each of 1,500 requests has a span of its own.
func TestSlowRequestKeepsItsSpanAmongMany(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	const sources, slowSpan = "../events/testdata/spans/", "dc05000000000000"
	library := testkit.Build(t, "libpublish.so", "gcc", "-O2", "-shared", "-fPIC", "-mtls-dialect=gnu2", sources+"publish.c")
	program := testkit.Build(t, "work", "gcc", "-O2", "-fno-optimize-sibling-calls", `-DLOADED="`+library+`"`, sources+"work.c")
	// No interval ends, so the first query takes all the requests at once.
	a := start(t, t.TempDir(), "-F", "2999", "--interval", "1h")
	testkit.Run(t, program, "0", "1500")
	slow := a.folded("label=span_id=" + slowSpan)
	slow.RequireShare(t, 0.98, `;slow;`)
	slow.RequireNear(t, a.folded("label=comm=work").Matching(`;slow;`).Total(), 0.02, ``)
	if rare := a.folded("label=trace_id=[rare]"); a.metric("limited_samples_total") != float64(rare.Total()) {
		t.Errorf("%v samples are counted as limited, and %d are [rare]", a.metric("limited_samples_total"), rare.Total())
	} else {
		rare.RequireShare(t, 0.95, `;quick;`)
	}
	if listed := a.get("/api/v1/labels?label=comm=work"); !strings.Contains(listed, `"`+slowSpan+`"`) {
		t.Errorf("the span is not among %.300s", listed)
	}
}

func buildSpans(t *testing.T) string {
	const sources = "../events/testdata/spans/"
	return testkit.Build(t, "work", "gcc", "-O2", "-pthread", "-Wl,--export-dynamic-symbol=otel_thread_ctx_v1", sources+"work.c", sources+"publish.c")
}

func testFilterBySpan(p page, program string) {
	const paying = "2021222324252627"
	a := start(p.t, p.t.TempDir(), "-F", "999", "--interval", "500ms", "--config", keepOnly(p.t, "work"))
	testkit.Run(p.t, program, "8")
	a.finishInterval()
	p.Open(a.url)
	p.total(a.folded("").Total())
	p.Until("[...$('#label-name').options].some(option => option.value === 'span_id')")
	p.Choose("#label-name", "span_id")
	p.Until("$('#label-values').options[0]?.value === '" + paying + "'")
	p.Fill("#label-value", paying)
	p.Keys(browser.Enter)
	within := a.folded("label=span_id=" + paying)
	within.RequireShare(p.t, 0.95, `;burn`)
	p.total(within.Total())
}
