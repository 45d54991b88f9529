package export

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/stackweave/stackweave/internal/testkit/browser"
	"github.com/stackweave/stackweave/userspace/stack"
)

type page struct {
	*browser.Tab
	t *testing.T
}

func (p page) open(profile *stack.Profile, options Options) {
	path := filepath.Join(p.t.TempDir(), "graph.html")
	check(p.t, os.WriteFile(path, written(p.t, HTML, profile, options), 0o600))
	p.Do(chromedp.Navigate("file://" + path))
}

// at returns the point that lies some share of the way along a row of the graph.
func (p page) at(share float64, row int) (x, y float64) {
	var left, top, width float64
	_, err := fmt.Sscan(p.Text(`(r => [r.left, r.top, r.width].join(' '))(document.querySelector('canvas').getBoundingClientRect())`), &left, &top, &width)
	check(p.t, err)
	return left + share*width, top + 19*float64(row) + 9
}

func (p page) hover(share float64, row int) {
	x, y := p.at(share, row)
	p.Do(chromedp.MouseEvent("mouseMoved", x, y))
}

// colour returns the red, green and blue near the top of a box, where there are no letters.
func (p page) colour(share float64, row int) (r, g, b int) {
	_, err := fmt.Sscan(p.Text(fmt.Sprintf(`(c => c.getContext('2d').getImageData(c.width * %v, %d, 1, 1).data.join(' '))(document.querySelector('canvas'))`,
		share, 19*row+1)), &r, &g, &b)
	check(p.t, err)
	return r, g, b
}

func (p page) keys(keys ...string) {
	p.Text("0")
	p.Do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// search deletes the slash, which chromedp types even though the page has cancelled the key.
func (p page) search(text string) { p.keys("/", kb.Backspace, text) }

func TestPage(t *testing.T) {
	tab := browser.Start(t)
	for name, test := range map[string]func(page){
		"pointer": testPointer, "colours": testColours, "search": testSearch, "callers": testCallers, "events": testEvents,
		"difference": testDifference, "names": testNamesStayText, "large": testLarge, "empty": testEmpty,
	} {
		t.Run(name, func(t *testing.T) { test(page{tab.For(t), t}) })
	}
}

func testPointer(p page) {
	p.open(shop(), Options{Title: "shop --open"})
	p.Expect("header", "3 samples were lost.")
	p.Expect("tbody", "60.0% 60.0% shop::Till<int>::add 20.0% 20.0% do_syscall_64_[k]")
	p.hover(0.3, 4)
	p.Expect(".sw-tooltip", "shop::Till<int>::add 60 samples (120.00 ms) · 60.0% of all")
	p.Expect(".sw-tooltip", "till.h:12 native · /usr/bin/shop")
	p.Screenshot("pointer")
	p.Do(chromedp.MouseClickXY(p.at(0.7, 3)))
	p.hover(0.1, 4)
	p.Expect(".sw-tooltip", "do_syscall_64_[k] 20 samples")
	p.Do(chromedp.Reload())
	p.Expect(".sw-status", "libfoo.so+0x1a40")
	p.keys(kb.Backspace)
	p.Expect(".sw-status", "main 80 samples")
	p.keys(kb.Escape)
	p.Expect(".sw-status", "all 100 samples")
}

func testColours(p page) {
	p.open(shop(), Options{})
	p.Expect(".sw-legend", "native kernel Go Haskell")
	p.Text(`document.documentElement.dataset.theme = 'light'`)
	light, _, _ := p.colour(0.3, 4)
	for kind, test := range map[string]struct {
		share float64
		row   int
		is    func(r, g, b int) bool
	}{
		"native":  {0.3, 4, func(r, g, b int) bool { return r > g && g > b+40 }},
		"kernel":  {0.7, 4, func(r, g, b int) bool { return r > g+40 && g < b+40 }},
		"Haskell": {0.9, 3, func(r, g, b int) bool { return b > r && r > g }},
		"Go":      {0.97, 2, func(r, g, b int) bool { return b > g && g > r }},
	} {
		if r, g, b := p.colour(test.share, test.row); !test.is(r, g, b) {
			p.t.Errorf("%s is %d %d %d", kind, r, g, b)
		}
	}
	p.keys("d?")
	if dark, _, _ := p.colour(0.3, 4); dark > light-50 {
		p.t.Errorf("red is %d in the light and %d in the dark", light, dark)
	}
	p.Screenshot("dark")
}

func testSearch(p page) {
	p.open(shop(), Options{})
	// A stack with two matches counts once.
	for text, want := range map[string]string{
		"ILL": "Matched 65.0% · 65 samples", "foo.so+0x": "Matched 20.0%", "^main$|run": "Matched 85.0%", "[GC]": "Matched 15.0%",
		"[elided]": "No match", "(": "No match",
	} {
		p.search(text)
		p.Expect(".sw-matched", want)
		p.keys(kb.Escape)
	}
}

func testCallers(p page) {
	p.open(shop(), Options{})
	p.keys("c", kb.ArrowDown, kb.ArrowRight, kb.ArrowDown)
	p.Expect(".sw-status", "libfoo.so+0x1a40 20 samples")
	p.keys(kb.ArrowDown, "f")
	p.Expect(".sw-status", "main 80 samples")
	p.keys(kb.End)
	p.Expect(".sw-status", "shop 80 samples")
	p.keys("c", kb.ArrowDown, kb.Enter, kb.End)
	p.Expect(".sw-status", "shop::Till<int>::add 60 samples")
	p.Do(chromedp.Click("tbody tr:nth-child(3) button"))
	p.Expect(".sw-status", "[GC] 15 samples")
}

func testEvents(p page) {
	p.open(shop(), Options{Event: "off-cpu"})
	p.Expect("select", "cpu-clock off-cpu")
	p.Expect(".sw-status", "all 4.00 s")
	p.Expect("tbody", "75.0% 75.0% do_syscall_64_[k]")
	p.keys("e")
	p.Expect(".sw-status", "all 100 samples")
}

func testDifference(p page) {
	now, base := shop(), shop()
	now.Samples, base.Samples = now.Samples[:4], base.Samples[1:]
	p.open(now, Options{Base: base})
	p.Expect("tbody", "+50 +50 shop::Till<int>::add −5 −5 main.run")
	p.hover(0.99, 2)
	p.Expect(".sw-tooltip", "was 5: −5, gone")
	p.Screenshot("difference")
	grewRed, _, grewBlue := p.colour(0.1, 4)
	if goneRed, _, goneBlue := p.colour(0.99, 2); grewRed <= grewBlue || goneRed >= goneBlue {
		p.t.Errorf("red and blue are %d and %d where it grew, and %d and %d where it is gone", grewRed, grewBlue, goneRed, goneBlue)
	}
	p.Do(chromedp.Click(`button[title^="Scale"]`))
	p.Expect(".sw-status", "was 95: 0")
}

func testNamesStayText(p page) {
	const name = `</script></title><!--<img src=x onerror="throw 1">&amp;`
	profile := shop()
	profile.Samples[0].Stack[0].Lines[0] = stack.Line{Function: name, File: name}
	profile.Notes, profile.Types[0].Event = []string{name}, name
	p.open(profile, Options{Title: name})
	p.hover(0.3, 4)
	for _, selector := range []string{"h1", ".sw-notes", "select", "tbody", ".sw-tooltip", ".sw-status"} {
		p.Expect(selector, name)
	}
	if got := p.Text(`[document.title, document.images.length, performance.getEntriesByType('resource').length]`); got != name+",0,0" {
		p.t.Errorf("the title, the images and the loaded files are %s", got)
	}
}

func testEmpty(p page) {
	p.open(&stack.Profile{}, Options{})
	p.keys("cef", kb.ArrowDown, kb.Enter)
	p.Expect(".sw-graph", "No samples.")
}

// large has 100,000 distinct stacks of one sample each, and as many samples again in a recursion 4,096 deep.
func large() *stack.Profile {
	random := rand.New(rand.NewPCG(1, 2))
	locations := make([]*stack.Location, 101_000)
	for i := range locations {
		locations[i] = &stack.Location{Kind: stack.Kind(i % 4), Lines: []stack.Line{{Function: fmt.Sprintf("f%d", i)}}}
	}
	p := &stack.Profile{Types: shop().Types[:1]}
	for _, leaf := range locations[1000:] {
		frames := []*stack.Location{leaf}
		for depth := 8 + random.IntN(8); depth > 0; depth-- {
			frames = append(frames, locations[20*depth+int(random.ExpFloat64())%20])
		}
		p.Samples = append(p.Samples, stack.Sample{Process: "wide", Stack: frames, Values: []int64{1}})
	}
	deep := []*stack.Location{locations[4]}
	for len(deep) < 4096 {
		deep = append(deep, locations[0])
	}
	p.Samples = append(p.Samples, stack.Sample{Process: "deep", Stack: deep, Values: []int64{100_000}})
	return p
}

func testLarge(p page) {
	p.open(large(), Options{})
	p.Expect(".sw-status", "all 200,000 samples")
	p.Screenshot("large")
	p.keys(kb.End)
	p.Expect(".sw-status", "f4 100,000 samples")
	if got := p.Text(`document.querySelector('.sw-scroller').scrollTop > 4000 * 19 && document.querySelector('canvas').height < 720`); got != "true" {
		p.t.Error("the canvas does not scroll over the deep stack at its own size")
	}
	p.keys("c", kb.End)
	p.Expect(".sw-status", "deep 100,000 samples")
	p.search("f0")
	p.Expect(".sw-matched", "Matched 50.0%")
}
