package export

import (
	"maps"
	"time"
)

func init() {
	maps.Copy(pageTests, map[string]func(page){"difference": testDifference, "growth": testGrowth, "scaling": testScaling})
}

func testDifference(p page) {
	now, base := shop(), shop()
	now.Samples, base.Samples = now.Samples[:4], base.Samples[1:]
	p.open(now, Options{Base: base})
	p.table("+50 +50 shop::Till<int>::add −5 −5 main.run")
	p.Expect(".sw-explanation", "The baseline is as measured.")
	p.Hover(p.at(0.99, 2))
	p.Expect(".sw-tooltip", "was 5: −5, gone")
	grewRed, _, grewBlue := p.colour(0.1, 4)
	if goneRed, _, goneBlue := p.colour(0.99, 2); grewRed <= grewBlue || goneRed >= goneBlue {
		p.t.Errorf("red and blue are %d and %d where it grew, and %d and %d where it is gone", grewRed, grewBlue, goneRed, goneBlue)
	}
	p.search("bill")
	if matched, other := p.highlighted(3), p.highlighted(4); matched < 100 || other > 0 {
		p.t.Errorf("%d pixels are highlighted in the row of the match, and %d in another", matched, other)
	}
	p.Screenshot("difference")
}

func testGrowth(p page) {
	p.open(p.stacks("app;small 20", "app;large 1234567890123", "app;fell 1"),
		Options{Base: p.stacks("app;small 10", "app;large 1", "app;fell 9234567890123")})
	p.table("fell +1,234,567,890,122 +1,234,567,890,122 large")
	p.Until("[...document.querySelectorAll('.sw-top .sw-number')].every((cell) => cell.scrollWidth <= cell.clientWidth)")
	p.ExpectFit(".sw-top td")
	p.Choose(".sw-order", "grew")
	p.Reload()
	p.table("large +10 +10 small −9,234,567,890,122")
	p.Choose(".sw-order", "shrank")
	p.table("fell +10 +10 small +1,234,567,890,122")
}

func testScaling(p page) {
	now, base := shop(), shop()
	now.Samples, base.Samples, base.Duration = now.Samples[:2], base.Samples[1:3], 20*time.Second
	p.open(now, Options{Base: base})
	p.Choose(".sw-scale", "share")
	p.Expect(".sw-explanation", "The baseline is scaled ×2, to the same total.")
	p.status("was 30, scaled to 60: 0, 0.0%")
	p.Choose(".sw-scale", "rate")
	p.Expect(".sw-explanation", "scaled ×0.5, to the same length of time. It covers 20.00 s, against 10.00 s.")
	p.status("0.012 cores · was 0.003 cores (30 samples): +0.009, +300.0%")
	p.Screenshot("rates")

	base.Types[0].Period *= 3
	p.open(now, Options{Base: base})
	p.Expect(".sw-explanation", "scaled ×3, to the same sampling rate.")
	p.status("was 30, scaled to 90")
}
