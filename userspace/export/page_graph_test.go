package export

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/stackweave/stackweave/internal/testkit/browser"
	"github.com/stackweave/stackweave/userspace/stack"
)

func init() {
	maps.Copy(pageTests, map[string]func(page){
		"pointer": testPointer, "history": testHistory, "colours": testColours, "callers": testCallers, "recursion": testRecursion,
		"events": testEvents, "filters": testFilters, "collector": testCollector, "touch": testTouch, "keyboard": testKeyboard,
		"names": testNamesStayText, "scripts": testScriptFrames, "large": testLarge, "empty": testEmpty,
	})
}

func testPointer(p page) {
	p.open(shop(), Options{Title: "shop --open"})
	p.Expect(".sw-notes", "3 samples were lost.")
	p.table("60.0% 60.0% shop::Till<int>::add 20.0% 20.0% do_syscall_64_[k]")
	p.Hover(p.at(0.3, 4))
	p.Expect(".sw-tooltip", "shop::Till<int>::add 60 samples (120.00 ms) · 60.0% of all")
	p.Expect(".sw-tooltip", "till.h:12 native · /usr/bin/shop")
	p.Screenshot("pointer")

	p.DoubleClick(p.at(0.3, 2))
	p.Expect(".sw-scope", "within main")
	p.table("75.0% 75.0% 60.0% shop::Till<int>::add 25.0% 25.0% 20.0% do_syscall_64_[k]")
	p.Hover(p.at(0.9, 4))
	p.Expect(".sw-tooltip", "do_syscall_64_[k] 20 samples (40.00 ms) · 25.0% of main · 20.0% of all")
	p.search("bill")
	p.Expect(".sw-matched", "Matched 75.0% of the zoom, 60.0% of all")
	p.Screenshot("zoomed")
}

func testHistory(p page) {
	p.open(shop(), Options{})
	p.Keys(browser.Down, browser.Down, browser.Enter, browser.Down, browser.Enter, "/", "add")
	p.Expect(".sw-matched", "Matched")
	p.Go(-1)
	p.Until("$('.sw-search').value === ''")
	p.status("bill 60 samples")
	p.Go(-1)
	p.status("main 80 samples")
	p.Go(-1)
	p.status("all 100 samples")
	p.Go(2)
	p.status("bill 60 samples")

	p.Click(".sw-by-total")
	p.Click(".sw-theme")
	theme := p.Value("document.documentElement.dataset.theme")
	p.Reload()
	p.status("bill 60 samples")
	p.Expect("[aria-sort=descending]", "Total")
	p.Until(fmt.Sprintf("document.documentElement.dataset.theme === %q", theme))
	p.Value("localStorage.clear()")
	p.Keys(browser.Backspace)
	p.status("main 80 samples")
	p.Keys(browser.Escape)
	p.status("all 100 samples")
}

func testColours(p page) {
	p.open(shop(), Options{})
	p.Expect(".sw-legend", "native kernel Go Haskell")
	p.Value(`document.documentElement.dataset.theme = 'light'`)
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
	p.Keys("d?")
	p.Value("localStorage.clear()")
	if dark, _, _ := p.colour(0.3, 4); dark > light-50 {
		p.t.Errorf("red is %d in the light and %d in the dark", light, dark)
	}
	p.Screenshot("dark")
}

// Most of malloc's time is in its callee, so its own time alone would blame "log".
func testCallers(p page) {
	p.open(p.stacks("app;main;parse;malloc;refill 70", "app;main;log;malloc 20", "app;main;parse;malloc 4", "app;main;log 6"), Options{})
	p.Keys("c", browser.Down, browser.Right)
	p.Expect(".sw-explanation", "own time")
	p.Expect(".sw-tooltip", "With its callees it has 94.0%")
	p.Keys(browser.Enter, browser.Down)
	p.status("parse 74 samples · 78.7% of malloc · 74.0% of all")
	p.Keys(browser.Enter)
	p.table("94.6% 94.6% 70.0% refill 5.4% 100.0% 74.0% malloc")

	p.Keys(browser.Escape, browser.Escape)
	p.search("malloc")
	p.Keys(browser.Down, browser.Down, browser.Down)
	p.status("parse 74 samples")
	p.Screenshot("callers")

	p.Keys(browser.Escape, "c", browser.End, browser.Up, browser.Enter, "c", browser.Down)
	p.Expect(".sw-focus", "malloc")
	p.status("parse 74 samples")
}

func testRecursion(p page) {
	at := func(function string, line int) *stack.Location {
		return &stack.Location{Lines: []stack.Line{{Function: function, File: "tree.c", Line: line}}}
	}
	main, recurs := at("main", 40), at("walk", 12)
	tree := p.t.TempDir()
	source := strings.Repeat("\n", 7) + "void walk() {\n\tsum += a<b;\n\thash();\n" + strings.Repeat("\n", 20) + "visit main" + strings.Repeat("\n", 20)
	check(p.t, os.WriteFile(filepath.Join(tree, "tree.c"), []byte(source), 0o600))
	p.open(&stack.Profile{Types: shop().Types[:1], Samples: []stack.Sample{
		{Process: "app", Stack: []*stack.Location{at("walk", 9), recurs, recurs, main}, Values: []int64{60}},
		{Process: "app", Stack: []*stack.Location{at("hash", 3), at("walk", 10), recurs, main}, Values: []int64{15}},
		{Process: "app", Stack: []*stack.Location{at("walk", 9), at("visit", 30), at("walk", 14), main}, Values: []int64{5}},
		{Process: "app", Stack: []*stack.Location{main}, Values: []int64{20}},
	}}, Options{SourceDir: tree})
	p.Click(".sw-top [title=walk]")
	p.Expect(".sw-explanation", "walk has 80.0% of all, and 65.0% in itself")
	for _, keys := range []string{"", "c"} {
		p.Keys(keys, "f")
		p.Expect(".sw-hottest", "81.3% 81.3% 9 sum += a<b;")
		p.Expect(".sw-lines", "8 void walk() {")
		p.Hover(p.at(0.5, 0))
		p.Expect(".sw-tooltip", "65 samples (130.00 ms) in itself tree.c:9 81.3% tree.c:10 18.8%")
	}
	p.Hover(p.at(0.5, 1))
	p.status("main 80 samples")
	p.Click(".sw-top-down")
	p.Hover(p.at(0.1, 1))
	p.status("hash 15 samples")
	p.Screenshot("recursion")
}

func testEvents(p page) {
	p.open(shop(), Options{Event: "off-cpu"})
	p.status("all 4.00 s blocked")
	p.table("75.0% 75.0% do_syscall_64_[k]")
	p.Keys("e")
	p.status("all 100 samples")
	p.open(p.stacks("app;main 1"), Options{})
	p.status("all 1 sample ·")
}

func testFilters(p page) {
	p.open(shop(), Options{Event: "off-cpu"})
	p.Click(".sw-kernel")
	p.table("75.0% 75.0% libfoo.so+0x1a40 25.0% 25.0% main.run")
	p.Keys("e")
	p.Click(".sw-filter")
	p.Keys("^main$")
	p.status("kept stacks 80 samples (160.00 ms) · 80.0% of all")
	// As in report, a filter sees hidden frames, and names without their endings, and files.
	p.Fill(".sw-ignore", "syscall_64$")
	p.status("kept stacks 60 samples")
	p.Fill(".sw-ignore", "till.h")
	p.Reload()
	p.status("kept stacks 20 samples")
	p.Screenshot("filters")
	p.Fill(".sw-ignore", "(x")
	p.Expect(".sw-filters", "Ignore is not applied")
	p.status("kept stacks 80 samples")
	p.Click(".sw-filter")
	p.status("all 100 samples")
}

// The marker has no time of its own, and more functions than the table lists have some.
func testCollector(p page) {
	lines := []string{"app;main;Main.grow;[GC];evacuate 100"}
	for i := range 300 {
		lines = append(lines, fmt.Sprintf("app;main;f%d 1", i))
	}
	p.open(p.stacks(lines...), Options{})
	p.table("0.0% 25.0% [GC] The garbage collector.")
	p.Hover(p.at(0.1, 4))
	p.Expect(".sw-tooltip", "The garbage collector.")
}

func testTouch(p page) {
	p.Resize(420, 720)
	p.open(shop(), Options{Title: strings.Repeat("a long command ", 9)})
	p.Tap(p.at(0.7, 3))
	p.Expect(".sw-tooltip", "libfoo.so+0x1a40 20 samples")
	p.Until("location.hash === ''")
	p.Screenshot("touch")
	p.Tap(p.at(0.7, 3))
	p.Until("location.hash.includes('libfoo')")

	p.Keys("f")
	p.Click(".sw-table")
	p.Click(".sw-filter")
	p.search("syscall")
	p.Screenshot("narrow")
	p.ExpectFit("button, input, select, output, canvas, table, .sw-status > *")
	if _, size := p.Box("canvas"); size.Y < 5*rowHeight {
		p.t.Errorf("the graph is left %v pixels", size.Y)
	}
}

func testKeyboard(p page) {
	p.open(shop(), Options{})
	p.Value("$('.sw-by-total').focus()")
	p.Keys(browser.TabKey, browser.Down, browser.Enter)
	p.status("shop::Till<int>::add 60 samples")
	p.focused(".sw-top [title$=add]")
	p.Keys("t")
	p.focused(".sw-table")
	p.Value("$('.sw-focus').focus()")
	p.Keys(browser.Enter)
	p.focused(".sw-scroller")
	p.Keys(browser.Down, browser.Enter)
	p.Value("$('.sw-reset').focus()")
	p.Keys(browser.Enter)
	p.focused(".sw-scroller")
	p.status("all 100 samples")
}

func testNamesStayText(p page) {
	const name = `</script></title><!--<img src=x onerror="throw 1">&amp;`
	profile := shop()
	profile.Samples[0].Stack[0].Lines[0] = stack.Line{Function: name, File: name, Line: 1}
	profile.Notes, profile.Types[0].Event = []string{name}, name
	p.open(profile, Options{Title: name})
	p.Keys(browser.End, "f", browser.Home)
	for _, selector := range []string{"h1", ".sw-notes", ".sw-top", ".sw-tooltip", ".sw-status", ".sw-lines", ".sw-explanation", ".sw-focus"} {
		p.Expect(selector, name)
	}
	got := p.Value(`[document.title, $('option').text, document.images.length, performance.getEntriesByType('resource').length]`)
	if got != name+","+name+",0,0" {
		p.t.Errorf("the title, the event, the images and the loaded files are %s", got)
	}
}

// A narrow box keeps the function's own name, and gives up its file and then its class.
func testScriptFrames(p page) {
	p.open(p.stacks("app;Ledger.post (ledger.py) 810", "app;Kiosk.sell (kiosk.js) 100", "app;com.shop.Depot.ship 45", "app;Farm#plough (farm.rb) 45"), Options{})
	p.Resize(1281, 720)
	p.Drawn("0")
	p.Value(`(drawn = new Set(), CanvasRenderingContext2D.prototype.fillText = (text) => drawn.add(text))`)
	p.Resize(1280, 720)
	p.Until("drawn.size === 6")
	if got := p.Value("[...drawn]"); !strings.HasPrefix(got, "all,app,Ledger.post (ledger.py),Kiosk.sell,plo") || !strings.HasSuffix(got, "ship") {
		p.t.Errorf("the boxes say %s", got)
	}
	p.search("post (ledger")
	p.Expect(".sw-matched", "Matched 81.0%")
}

func testEmpty(p page) {
	p.open(&stack.Profile{}, Options{})
	p.Keys("cefkn", browser.Down, browser.Enter)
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
	p.status("all 200,000 samples")
	p.Screenshot("large")
	p.Keys(browser.End)
	p.status("f4 100,000 samples")
	p.Until(`$('.sw-scroller').scrollTop > 4000 * 19 && $('canvas').height < 720`)
	p.Keys("c", browser.End)
	p.status("deep 100,000 samples")
	p.search("f0")
	p.Expect(".sw-matched", "Matched 50.0%")
}
