package agent

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/browser"
)

// The network has only loopback, so an agent may listen on every address, which makes it ask for its token.
func TestPage(t *testing.T) {
	t.Parallel()
	if !testkit.ConfinedWithLoopback(t) {
		return
	}
	work, spans, w := programs(t, "early", markup, "faller"), buildSpans(t), startWeek(t)
	browser.Each(t, func(t *testing.T, b *browser.Browser) {
		for _, test := range []struct {
			name string
			run  func(page)
		}{
			{"week", w.testWeek}, {"typed", w.testTypedRanges}, {"compare", w.testCompare}, {"filters", w.testFilters},
			{"keyboard", w.testKeyboard}, {"narrow", w.testNarrow}, {"token", testTokenAndTLS},
			{"span", func(p page) { testFilterBySpan(p, spans) }},
			{"live", func(p page) { testLive(p, work) }}, {"now", func(p page) { testUntilNow(p, work) }},
		} {
			b.Run(t, test.name, func(t *testing.T, tab *browser.Tab) {
				defer tab.Open("about:blank")
				tab.Hover(browser.Point{}) // or the status would describe the box under it
				test.run(page{tab, t})
			})
		}
	})
}

type page struct {
	*browser.Tab
	t *testing.T
}

func (p page) status(want string)  { p.t.Helper(); p.Expect(".sw-status", want) }
func (p page) caption(want string) { p.t.Helper(); p.Expect("#caption", want) }

// settle waits until the page shows what was last asked of it.
func (p page) settle() { p.t.Helper(); p.Until("document.body.ariaBusy === 'false'") }

func (p page) click(selector string) { p.t.Helper(); p.settle(); p.Click(selector) }

func (p page) focus(selector string) {
	p.t.Helper()
	p.settle()
	p.Value(fmt.Sprintf("$(%q).focus()", selector))
}

// drag moves the mouse over a part of a chart with its button down.
func (p page) drag(whole, part period) {
	const leftMargin, rightMargin = 50, 4
	p.settle()
	corner, size := p.Box("#chart")
	at := func(moment time.Time) browser.Point {
		share := float64(moment.Sub(whole.from)) / float64(whole.to.Sub(whole.from))
		return browser.Point{X: corner.X + leftMargin + (size.X-leftMargin-rightMargin)*share, Y: corner.Y + 60}
	}
	p.Drag(at(part.from), at(part.to))
}

// typeRange fills in the form "selection" or "baseline".
func (p page) typeRange(form, from, to string) {
	p.settle()
	p.Fill("#"+form+"-from", from)
	p.Fill("#"+form+"-to", to)
	p.Keys(browser.Enter)
}

// total waits until the flame graph's root has so many samples.
func (p page) total(samples int64) {
	p.t.Helper()
	if samples == 0 {
		p.t.Fatal("there are no samples to expect")
	}
	p.Until(fmt.Sprintf(`$('.sw-status')?.innerText.replaceAll(',', '').match(/\s%d samples/)`, samples))
}

// shown returns the samples in the flame graph's root.
func (p page) shown() int64 {
	p.t.Helper()
	p.status("samples")
	digits := regexp.MustCompile(`([\d,]+) samples`).FindStringSubmatch(p.Text(".sw-status"))[1]
	return must(strconv.ParseInt(strings.ReplaceAll(digits, ",", ""), 10, 64))(p.t)
}

// link returns the path and query of a download.
func (p page) link(format string) string {
	p.settle()
	return must(url.Parse(p.Value(fmt.Sprintf("$('[data-format=%s]').href", format))))(p.t).RequestURI()
}

func (p page) downloaded(a *agent) testkit.Folded {
	return testkit.ReadFolded(p.t, write(p.t, "download.folded", a.get(p.link("folded"))))
}
