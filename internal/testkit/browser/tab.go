package browser

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Reporter is the part of testing.TB that a tab needs.
type Reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Tab is the browser's tab. What goes wrong in it is fatal to its reporter.
type Tab struct {
	t       Reporter
	browser *Browser
}

// Tab returns the tab, 1280 by 720.
func (b *Browser) Tab(t Reporter) *Tab {
	tab := &Tab{t, b}
	tab.Resize(1280, 720)
	return tab
}

func (p *Tab) call(method string, params object, result any) {
	p.t.Helper()
	if err := p.browser.connection.call(method, params, result); err != nil {
		p.t.Fatalf("%v", err)
	}
}

// Resize sets the size of the page, in pixels.
func (p *Tab) Resize(width, height int) {
	p.t.Helper()
	p.call("browsingContext.setViewport", object{"context": p.browser.tab, "viewport": object{"width": width, "height": height}}, nil)
}

// Open loads an address, also if it differs only in its fragment from the one that is shown.
func (p *Tab) Open(url string) {
	p.t.Helper()
	shown, _, _ := strings.Cut(p.Value("location.href"), "#")
	if wanted, _, _ := strings.Cut(url, "#"); wanted == shown && url != "about:blank" {
		p.Open("about:blank")
	}
	p.call("browsingContext.navigate", object{"context": p.browser.tab, "url": url, "wait": "complete"}, nil)
}

// Reload loads the page again.
func (p *Tab) Reload() {
	p.t.Helper()
	p.call("browsingContext.reload", object{"context": p.browser.tab, "wait": "complete"}, nil)
}

// Go steps through the history within one page: back if the number is negative.
func (p *Tab) Go(steps int) {
	p.t.Helper()
	p.Value(fmt.Sprintf("new Promise(done => { addEventListener('popstate', done, {once: true}); history.go(%d) })", steps))
}

// LogIn opens an address, and answers the browser's prompt with a password. It returns how often that was asked for.
func (p *Tab) LogIn(url, password string) (prompts int) {
	p.t.Helper()
	p.browser.mutex.Lock()
	p.browser.password, p.browser.prompts = password, 0
	p.browser.mutex.Unlock()
	var added struct{ Subscription, Intercept string }
	p.call("session.subscribe", object{"events": []string{"network.authRequired"}}, &added)
	p.call("network.addIntercept", object{"phases": []string{"authRequired"}}, &added)
	p.Open(url)
	p.call("network.removeIntercept", object{"intercept": added.Intercept}, nil)
	p.call("session.unsubscribe", object{"subscriptions": []string{added.Subscription}}, nil)
	p.browser.mutex.Lock()
	defer p.browser.mutex.Unlock()
	return p.browser.prompts
}

// Value returns the value of an expression as a string. It waits for a promise. In it, $ is querySelector.
func (p *Tab) Value(expression string) string {
	p.t.Helper()
	var outcome struct {
		Result           struct{ Value string }
		ExceptionDetails *struct{ Text string }
	}
	p.call("script.evaluate", object{
		"expression": "(async ($) => String(await (" + expression + ")))((selector) => document.querySelector(selector))",
		"target":     object{"context": p.browser.tab}, "awaitPromise": true,
	}, &outcome)
	if outcome.ExceptionDetails != nil {
		p.t.Fatalf("%s: %s", expression, outcome.ExceptionDetails.Text)
	}
	return outcome.Result.Value
}

// Drawn is Value, once what was done before has been drawn.
func (p *Tab) Drawn(expression string) string {
	p.t.Helper()
	return p.Value("new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame)).then(() => " + expression + ")")
}

// Scan reads the numbers of an expression that gives an array.
func (p *Tab) Scan(expression string, numbers ...any) {
	p.t.Helper()
	if _, err := fmt.Sscan(p.Drawn("("+expression+").join(' ')"), numbers...); err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
}

// Text returns what the element that a selector finds shows, or a field's value. White space counts as one space.
func (p *Tab) Text(selector string) string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.Value(
		"(e => !e?.checkVisibility() ? '' : e.matches('input') ? e.value : e.innerText ?? e.textContent)($("+literal(selector)+"))")), " ")
}

// Expect waits until an element's Text contains something.
func (p *Tab) Expect(selector, want string) {
	p.t.Helper()
	p.await(func() (string, bool) {
		got := p.Text(selector)
		return fmt.Sprintf("%s shows %.700q, want %q", selector, got, want), strings.Contains(got, want)
	})
}

// Until waits until an expression is true.
func (p *Tab) Until(expression string) {
	p.t.Helper()
	p.await(func() (string, bool) { return "never " + expression, p.Value("Boolean("+expression+")") == "true" })
}

func (p *Tab) await(look func() (complaint string, done bool)) {
	p.t.Helper()
	for deadline := time.Now().Add(patience / 5); ; time.Sleep(30 * time.Millisecond) {
		late := time.Now().After(deadline)
		complaint, done := look()
		if done {
			return
		}
		if late {
			p.Screenshot("failure")
			p.t.Fatalf("%s", complaint)
		}
	}
}

// Screenshot saves a picture for a person to look at, if $STACKWEAVE_SCREENSHOTS names a directory.
func (p *Tab) Screenshot(name string) {
	p.t.Helper()
	directory := os.Getenv("STACKWEAVE_SCREENSHOTS")
	if directory == "" {
		return
	}
	p.Drawn("0")
	var picture struct{ Data []byte }
	p.call("browsingContext.captureScreenshot", object{"context": p.browser.tab}, &picture)
	if err := os.WriteFile(filepath.Join(directory, name+"-"+p.browser.name+".png"), picture.Data, 0o644); err != nil {
		p.t.Fatalf("%v", err)
	}
}

// ExpectFit fails if the page scrolls sideways, or if an element that a selector finds sticks out of it or lies over another.
func (p *Tab) ExpectFit(selector string) {
	p.t.Helper()
	faults := p.Drawn(`{
		const shown = [...document.querySelectorAll(` + literal(selector) + `)].filter((e) => e.checkVisibility());
		const apart = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) < 1 || Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) < 1;
		const box = (e) => e.getBoundingClientRect(), name = (e) => e.cloneNode().outerHTML;
		const scroller = (e) => e && (getComputedStyle(e).overflowY === 'auto' ? e : scroller(e.parentElement));
		const collide = (a, b) => !a.contains(b) && scroller(a) === scroller(b) && !apart(box(a), box(b));
		return [
			...(document.documentElement.scrollWidth > innerWidth ? ['the page is too wide'] : []),
			...shown.filter((e) => box(e).left < 0 || box(e).right > innerWidth + 0.5).map((e) => name(e) + ' sticks out'),
			...shown.flatMap((a, i) => shown.slice(i + 1).filter((b) => collide(a, b)).map((b) => name(a) + ' lies over ' + name(b))),
		].join('\n');
	}`)
	if faults != "" {
		p.t.Fatalf("%s", faults)
	}
}

// literal spells a string as JavaScript does.
func literal(text string) string {
	spelt, _ := json.Marshal(text) // every string has a spelling
	return string(spelt)
}
