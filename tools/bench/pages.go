package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/internal/testkit/browser"
	"github.com/stackweave/stackweave/internal/testkit/stored"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

func init() { benchmarks["pages"] = benchPages }

// pageActions are what a user does, in an order in which each starts from the whole graph. Each is followed by its undoing.
var pageActions = []struct{ name, do, undo string }{
	{"zoom", "key('ArrowDown'), key('ArrowDown'), key('Enter')", "key('Escape')"},
	{"callers first", "key('c')", "key('c')"},
	{"one function", "$('.sw-top td button').click()", "key('Escape')"},
	{"search for text", "type('.sw-search', 'ledger')", "key('Escape')"},
	{"search for an expression", `type('.sw-search', '(\\w+_?)+ship7$')`, "key('Escape')"},
	{"search, and go to a match", "type('.sw-search', 'ship7'), key('n')", "key('Escape'), key('Escape')"},
	{"hide the kernel", "key('k')", "key('k')"},
	{"ignore", "type('.sw-ignore', 'kiosk')", "type('.sw-ignore', '')"},
	{"sort", "$('.sw-by-total').click()", "$('.sw-by-self').click()"},
}

// benchPages times both pages on a profile of a million nodes, from an action to the frame that shows it. The peer is
// the least that any page must do with that data: the browser's own parsing of it.
func benchPages(s *session) {
	profile := millionNodes()
	file := must(os.Create(s.path("page.html")))
	check(export.Write(file, export.HTML, profile, export.Options{}))
	check(file.Close())
	check(stored.Interval(s.path("history"), 1, profile))
	a := s.startAgent(s.path("history"))
	defer a.stop(syscall.SIGTERM)
	query := fmt.Sprintf("from=%d&to=%d", profile.Start.UnixMilli(), profile.Start.Add(profile.Duration).UnixMilli())
	for _, name := range browser.Names {
		func() {
			b := must(browser.Start(name))
			defer b.Close()
			s.timePage(b.Tab(aborter{}), name+", the file", "file://"+file.Name(), "$('#data').textContent")
			s.timePage(b.Tab(aborter{}), name+", the agent", a.url+"/#"+query, "fetch('page/graph?"+query+"').then(answer => answer.text())")
		}()
	}
}

type aborter struct{}

func (aborter) Helper()                           {}
func (aborter) Fatalf(format string, args ...any) { check(fmt.Errorf(format, args...)) }

// timePage is given an expression for the page's data, as text.
func (s *session) timePage(tab *browser.Tab, title, url, data string) {
	number := func(expression string) (value float64) {
		must(fmt.Sscan(tab.Value(expression), &value))
		return value
	}
	timed := func(action string) float64 {
		return number(`(async () => {
			const key = (key) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true, cancelable: true}));
			const type = (selector, value) => Object.assign($(selector), {value}).dispatchEvent(new Event('input'));
			const start = performance.now();
			` + action + `;
			await new Promise(requestAnimationFrame).then(() => new Promise(done => setTimeout(done)));
			return performance.now() - start;
		})()`)
	}
	tab.Open(url)
	tab.Until("$('canvas')?.width > 300")
	opened := number("performance.now()")
	megabytes := number("(async () => (window.text = await "+data+").length)()") / megabyte
	nodes := number(`(({rows, events}) => {
		let nodes = 0;
		for (let at = 0; at < rows.length; at += 2 + rows[at + 1] + events.length) nodes += rows[at + 1];
		return nodes;
	})(JSON.parse(text))`)
	fmt.Printf(" %s: %.0f nodes in %.1f MB, opened in %.0f ms\n", title, nodes, megabytes, opened)
	for _, action := range pageActions {
		s.compare(action.name, "ms", "JSON.parse", func() float64 {
			defer timed(action.undo)
			return timed(action.do)
		}, func() float64 { return timed("JSON.parse(text)") })
	}
}

// millionNodes returns an hour in which native code, four scripting languages and the kernel call each other. Its call
// tree has a million nodes, of 50,000 functions.
func millionNodes() *stack.Profile {
	const nodes, functions = 1_000_000, 50_000
	forms := []string{"shop::Till%d::add", "Ledger.post%d (ledger.py)", "com.shop.Depot.ship%d", "Kiosk.sell%d (kiosk.js)", "Farm#plough%d (farm.rb)"}
	locations := make([]*stack.Location, functions)
	for i := range locations {
		locations[i] = &stack.Location{Lines: []stack.Line{{Function: fmt.Sprintf(forms[i%len(forms)], i), File: "source", Line: 1 + i%500}}}
	}
	kernel := &stack.Location{Kind: stack.Kernel, Lines: []stack.Line{{Function: "do_syscall_64"}}}
	profile := &stack.Profile{
		Types: []stack.SampleType{{Event: "cpu-clock", Unit: "samples", Period: time.Second / 19}},
		Start: time.Now().Add(-3 * time.Hour).Truncate(time.Hour), Duration: time.Hour,
	}
	type edge struct{ caller, callee int }
	random, tree := rand.New(rand.NewPCG(1, 2)), map[edge]int{}
	for len(tree) < nodes {
		var frames []*stack.Location
		for node, function, depth := 0, 0, 12+random.IntN(24); depth > 0; depth-- {
			function = (7*function + 1 + int(random.ExpFloat64())) % functions
			if tree[edge{node, function}] == 0 {
				tree[edge{node, function}] = len(tree) + 1
			}
			node, frames = tree[edge{node, function}], append(frames, locations[function])
		}
		if random.IntN(4) == 0 {
			frames = append(frames, kernel)
		}
		slices.Reverse(frames)
		profile.Samples = append(profile.Samples, stack.Sample{Process: "shop", Stack: frames, Values: []int64{1 + random.Int64N(5)}})
	}
	return profile
}
