package agent

import (
	"fmt"
	"time"

	"github.com/stackweave/stackweave/internal/testkit/browser"
)

var browserZone = time.FixedZone(browser.Zone, 5*3600+1800)

func (w week) open(p page, whole period, more string) { p.Open(w.url + "/#" + whole.query() + more) }

func (w week) selection(s period) string {
	return fmt.Sprintf("&selection=%d-%d", s.from.UnixMilli(), s.to.UnixMilli())
}

// inside is a little narrower than a period, so that a drag over it touches no other step.
func inside(s period) period {
	return period{s.from.Add(25 * time.Minute), s.to.Add(-25 * time.Minute)}
}

func (w week) testWeek(p page) {
	p.Open(w.url)
	p.Expect("h1", "web1")
	p.Choose("#window", "-7d")
	p.total((weekHours-gapHours)*coreHour/2 + busyHours*2*coreHour)
	p.Expect("#begins", "History begins "+w.begins.In(browserZone).Format("Jan 2 15:04:05"))
	p.Expect("#unit", "cores")
	p.Screenshot("agent-week")

	// A zoom is undone by Back, and does not outlive its range.
	p.focus(".sw-scroller")
	p.Keys(browser.Down, browser.Enter, browser.Down, browser.Enter)
	p.status("main")
	p.Go(-1)
	p.status("web")
	p.drag(period{time.Now().Add(-7 * 24 * time.Hour), time.Now()}, inside(w.hours(busyAt, busyHours)))
	p.caption("2.5 cores on average")
	p.status("all 360,000 samples")
	p.Expect(".sw-top", "80.0% 80.0% com.shop.Depot.ship")
	p.Expect(".sw-notes", "a runtime that is not read")
	p.Screenshot("agent-range")
	p.click("#clear")
	p.Until("$('#window').value === '-7d' && location.hash.includes('to=now')")

	// The hours in which nothing was recorded do not dilute the figure.
	w.open(p, w.hours(gapAt-1, gapHours+2), "")
	p.caption("0.5 cores on average")
	p.caption("over the 2.00 h that were recorded")
}

func (w week) testTypedRanges(p page) {
	busy := w.hours(busyAt, busyHours)
	w.open(p, w.hours(weekHours-2, 2), "")
	p.typeRange("selection", busy.from.In(browserZone).Format(time.DateTime), busy.to.UTC().Format(time.RFC3339))
	p.caption("2.5 cores on average, " + busy.from.In(browserZone).Format("Jan 2 15:04:05"))
	p.caption("UTC+05:30")
	p.Expect("#legend", "batch")

	p.Choose("#zone", "UTC")
	p.Reload()
	p.caption(busy.to.UTC().Format("15:04:05") + " UTC.")
	p.Expect("#selection-from", busy.from.UTC().Format(time.DateTime))
	// The history has only whole hours of that day, and the caption says what it took.
	p.typeRange("selection", busy.from.Add(10*time.Minute).UTC().Format("15:04"), busy.from.Add(20*time.Minute).UTC().Format("2006-01-02 15:04"))
	p.caption(busy.from.Add(time.Hour).UTC().Format("15:04:05") + " UTC.")

	for to, want := range map[string]string{"teatime": "Type a time as", "2026-02-30 10:00": "Type a time as", "-30d": "must begin before"} {
		p.Value("$('#problem').textContent = ''")
		p.typeRange("selection", "-1h", to)
		p.Expect("#problem", want)
	}
}

func (w week) testCompare(p page) {
	whole := w.hours(busyAt-30, 40)
	w.open(p, whole, w.selection(w.hours(busyAt, busyHours)))
	p.click("#compare")
	p.drag(whole, inside(w.hours(busyAt-20, 8)))
	p.caption("Baseline 0.5 cores, " + w.hours(busyAt-20, 8).from.In(browserZone).Format("Jan 2 15:04:05"))
	p.status("2.5 cores · was 0.5 cores (288,000 samples): +2, +400.0%")
	p.Expect(".sw-explanation", "scaled ×0.25, to the same length of time")
	p.Expect(".sw-top", "Change (cores)")
	p.Expect(".sw-top tbody", "+2 +2 com.shop.Depot.ship 0")
	p.Screenshot("agent-compare")

	p.drag(whole, inside(w.hours(busyAt-2, 4)))
	p.status("1.5 cores · was 0.5 cores")
	p.Expect(".sw-explanation", "scaled ×0.5,")
	gap := w.hours(gapAt+1, 2)
	p.typeRange("baseline", gap.from.Format(time.RFC3339), gap.to.Format(time.RFC3339))
	p.caption("Nothing was recorded in the baseline.")
}

func (w week) testFilters(p page) {
	const offered = "[...$('#label-values').options].map(option => option.value).join() === "
	whole, busy := w.hours(busyAt-5, 10), w.hours(busyAt, busyHours)
	w.open(p, whole, w.selection(w.hours(busyAt-4, 2)))
	p.Until(offered + "'web'")
	p.drag(whole, inside(busy))
	p.Until(offered + "'batch,web'")
	p.Choose("#label-name", "team")
	p.Fill("#label-value", "ops")
	p.Keys(browser.Enter)
	p.caption("2 cores")
	p.Choose("#label-name", "comm")
	p.Until(offered + "'batch'")
	// A second value of one label replaces the first.
	p.Choose("#label-name", "team")
	p.Until(offered + "'ops,shop'")
	p.Fill("#label-value", "shop")
	p.Keys(browser.Enter)
	p.caption("0.5 cores")

	p.click(".sw-kernel")
	p.click(".sw-filter")
	p.Keys("re*d")
	p.total(busyHours * coreHour / 10)
	if got := p.downloaded(w.agent); len(got) != 1 || got["web;main;read"] != busyHours*coreHour/10 {
		p.t.Errorf("the download has %s", got)
	}
	name := "web1_cpu-clock_team-shop_" + busy.from.UTC().Format("20060102T150405Z") + "_2h0m0s."
	for format, ending := range map[string]string{"pprof": "pb.gz", "folded": "folded", "svg": "svg", "html": "html", "speedscope": "speedscope.json"} {
		if got := w.header(p.link(format), "Content-Disposition"); got != `attachment; filename="`+name+ending+`"` {
			p.t.Errorf("the %s download is %s, want %s", format, got, name+ending)
		}
	}

	w.open(p, whole, "&label=com%3Dweb")
	p.Expect("#warning", `There is no label "com" in this range: there are "comm", "team".`)
	p.click("#filters button")
	p.Until("$('#warning').hidden")
}

func (w week) testKeyboard(p page) {
	w.open(p, w.hours(busyAt-2, 4), "")
	p.focus("#chart")
	p.Keys(browser.Left, browser.Left, browser.Left, browser.Shift, browser.Right)
	p.caption("1.5 cores")
	p.Keys(browser.TabKey, browser.Enter)
	p.caption("1 core on average")
	p.Until("document.activeElement.matches('#legend button')")
	p.Keys(browser.Shift, browser.TabKey, browser.Shift, browser.TabKey)
	p.Until("document.activeElement.textContent === 'comm=batch'")
	p.Keys(browser.Enter)
	p.caption("1.5 cores")
	p.Until("document.activeElement.id === 'label-value'")
	p.Keys("web", browser.Enter)
	p.caption("0.5 cores")
	p.focus("#clear")
	p.Keys(browser.Enter)
	p.total(4 * coreHour / 2)
	p.Until("document.activeElement.id === 'chart'")
}

func (w week) testNarrow(p page) {
	p.Resize(420, 800)
	base := w.hours(busyAt-9, 6)
	w.open(p, w.hours(-4, 110), w.selection(w.hours(busyAt, 6))+fmt.Sprintf("&label=team!%%3Dnone&baseline=%d-%d", base.from.UnixMilli(), base.to.UnixMilli()))
	p.caption("Baseline")
	p.Screenshot("agent-narrow")
	p.ExpectFit("button, input, select, a, canvas, svg, #caption, #begins, footer")
}
