package export

import (
	"fmt"
	"maps"

	"github.com/stackweave/stackweave/internal/testkit/browser"
	"github.com/stackweave/stackweave/userspace/stack"
)

func init() {
	maps.Copy(pageTests, map[string]func(page){"strips": testStrips, "wakers": testWakers, "labels": testLabels})
}

const stripGutter, stripHeight, axisHeight = 190, 16, 18

// onStrip returns the point of a thread's strip at a share of the time shown.
func (p page) onStrip(share float64, row int) browser.Point {
	corner, size := p.Box(".sw-strips canvas")
	return browser.Point{X: corner.X + stripGutter + share*(size.X-stripGutter), Y: corner.Y + axisHeight + stripHeight*(float64(row)+0.5)}
}

func testStrips(p page) {
	p.open(queue(), Options{})
	p.status("all 2.18 s")
	var red, green, blue int
	for _, c := range []struct {
		share     float64
		row       int
		strongest *int
	}{{0.4, 0, &green}, {0.72, 0, &red}, {0.4, 1, &blue}, {0.605, 1, &red}} {
		p.Drawn("0")
		p.Scan(fmt.Sprintf(`(c => c.getContext('2d').getImageData(%d + (c.width - %[1]d) * %v, %d, 1, 1).data)($('.sw-strips canvas'))`,
			stripGutter, c.share, axisHeight+stripHeight*c.row+8), &red, &green, &blue)
		if *c.strongest != max(red, green, blue) || red == blue {
			p.t.Errorf("strip %d at %v has the colour %d, %d, %d", c.row, c.share, red, green, blue)
		}
	}
	p.Drag(p.onStrip(0.92, 0), p.onStrip(0.65, 0))
	p.Until(`$('.sw-top tbody').textContent.includes('tidy') && !$('.sw-top tbody').textContent.includes('lock')`)
	p.Fill(".sw-from", "0.3")
	p.Keys(browser.Enter)
	p.Fill(".sw-to", "0.5")
	p.Keys(browser.Enter)
	p.status("all 800.00 ms")
	p.ClickAt(p.onStrip(-0.1, 0))
	p.Reload()
	p.Expect(".sw-explanation", "The graph shows shop/holder-8, for 200.00 ms.")
	p.status("all 200.00 ms")
	p.Click(".sw-clear")
	p.Fill(".sw-label", "route=/cart")
	p.Expect(".sw-explanation", "The filters keep 18.8% of all.")
	p.Screenshot("timeline-label")
}

func testWakers(p page) {
	p.open(queue(), Options{})
	p.ClickAt(p.onStrip(0.4, 2))
	p.Expect(".sw-card:nth-child(1)", "waited 420.00 ms at 0.210000 s · 10.00 ms of it on the run queue · route=/cart/add, user=</script><img")
	p.Expect(".sw-card:nth-child(2)", "woken by shop/first-9")
	p.Expect(".sw-card:nth-child(4)", "woken by shop/holder-8")
	p.Expect(".sw-card:nth-child(5)", "was busy for 390.00 ms in sort reload main")
	p.Until(`!$('img')`)
	p.Screenshot("timeline-queue")
	// The kernel's frames lie in the middle of a stack that goes on with its waker's.
	p.Open(p.Value(`location.href.split('#')[0]`) + "?#kernel=hide&zoom=shop%0Amain%0Aserve%0Alock%0A[woken by shop]")
	p.status("[woken by shop] 810.00 ms")
	p.Until(`!$('.sw-top tbody').textContent.includes('futex_wait')`)
	p.Choose(".sw-longest", "2")
	p.Resize(390, 800)
	p.ExpectFit(".sw-timeline .sw-toolbar :is(button, select, input), .sw-strips, .sw-chain")
	p.Screenshot("timeline-phone")
	p.open(starved(), Options{})
	p.Choose(".sw-longest", "2")
	p.Expect(".sw-card:last-child", "was busy for 400.00 ms")
}

func testLabels(p page) {
	now, base := shop(), shop()
	for _, profile := range []*stack.Profile{now, base} {
		profile.Samples[1].Context = map[string]string{"tenant": "a", "route": "/cart"}
		profile.Samples[2].Context = map[string]string{"tenant": "ab"}
	}
	base.Samples[1].Values[0] = 4
	p.open(now, Options{})
	for label, want := range map[string]string{"tenant=a": "10.0%", "tenant=": "30.0%", "tenant=* & cart": "10.0%", "nobody": "0.0%"} {
		p.Fill(".sw-label", label)
		p.Expect(".sw-explanation", "The filters keep "+want+" of all.")
	}
	p.open(now, Options{Base: base})
	p.Fill(".sw-label", "tenant=a")
	p.table("+6 +6 shop::Till<int>::add")
	p.open(shop(), Options{})
	p.Until(`$('.sw-label').hidden && !$('.sw-timeline')`)
}
