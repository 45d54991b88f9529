package agent

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/browser"
)

// markup is a process name that must stay text.
const markup = "<img src=x>"

type span struct{ from, to int64 }

type page struct {
	*browser.Tab
	agent *agent
	whole span
}

// phase runs a program in intervals of its own, and returns when it ran.
func (a *agent) phase(run func()) (s span) {
	a.finishInterval()
	s.from = time.Now().UnixMilli()
	run()
	s.to = time.Now().UnixMilli()
	a.finishInterval()
	return s
}

// drag moves the mouse over a span of the timeline with its button down.
func (p page) drag(s span) {
	const leftMargin, rightMargin = 50, 4
	var left, top, width float64
	must(fmt.Sscan(p.Text(`(r => [r.left, r.top, r.width].join(' '))(chart.getBoundingClientRect())`), &left, &top, &width))(p.agent.t)
	x := func(at int64) float64 {
		return left + leftMargin + (width-leftMargin-rightMargin)*float64(at-p.whole.from)/float64(p.whole.to-p.whole.from)
	}
	p.Do(chromedp.MouseEvent("mousePressed", x(s.from), top+60, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent("mouseMoved", x(s.to), top+60, chromedp.ButtonLeft),
		chromedp.MouseEvent("mouseReleased", x(s.to), top+60, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

// expectTotal waits until the flame graph has as many samples as the API gives for a query.
func (p page) expectTotal(query string) {
	p.agent.t.Helper()
	total := p.agent.folded(query).Total()
	if total == 0 {
		p.agent.t.Fatalf("%s has no samples", query)
	}
	p.Expect(".sw-status", fmt.Sprintf("all %d samples", total))
}

func TestPage(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	work := programs(t, "early", markup, "faller")
	// The rule keeps the browser and the test out of the picture.
	a := start(t, t.TempDir(), "-F", "499", "--interval", "200ms", "--node", "here", "--config", write(t, "agent.yaml",
		"relabel_configs: [{source_labels: [comm], regex: 'early|<img.*|faller', action: keep}]"))
	early := a.phase(func() { testkit.Run(t, work[0], "500") })
	late := a.phase(func() { testkit.Run(t, work[1], "250") })
	fall := a.phase(func() { crash(t, work[2]) })
	p := page{browser.Start(t), a, span{early.from - 1000, fall.to + 1000}}

	p.Do(chromedp.Navigate(a.url))
	p.Expect("h1", "here")
	p.Expect("#legend", "early "+markup)
	p.expectTotal("")

	p.Do(chromedp.Navigate(fmt.Sprintf("%s/?#from=%d&to=%d", a.url, p.whole.from, p.whole.to)))
	p.Expect("#legend", "1 crash")
	p.drag(late)
	p.expectTotal("label=comm=~<img.*")
	p.Expect("tbody", "inner")
	p.Screenshot("agent-range")

	p.Do(chromedp.Click("#compare"))
	p.drag(early)
	p.Expect("#caption", "compared with")
	p.Expect(".sw-status", "was ")
	p.Screenshot("agent-compare")
	caption, status := p.Text("caption.innerText"), strings.Join(strings.Fields(p.Text("document.querySelector('.sw-status').innerText")), " ")
	link := p.Text("location.href")
	p.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	p.Expect("#caption", caption)
	p.Expect(".sw-status", status)

	p.Do(chromedp.Click("#clear"), chromedp.Click("#legend button:nth-child(2)"))
	p.Expect("#filters", "comm="+markup)
	p.expectTotal("label=comm=~<img.*")
	p.Do(chromedp.Click("#filters button"), chromedp.Click("#label-value"), chromedp.KeyEvent("early"+kb.Enter))
	p.expectTotal("label=comm=early")
	p.Text("history.back()")
	p.expectTotal("")

	p.Do(chromedp.Click("#chart .crash"))
	p.Expect("tbody", "fall")
	p.Screenshot("agent-crash")
	if got := p.Text(`[document.getElementById('event').value, document.images.length,
		performance.getEntriesByType('resource').every(entry => entry.name.startsWith(location.origin))]`); got != "crash,0,true" {
		t.Errorf("the event, the images and whether all came from the agent are %s", got)
	}
	for _, format := range []string{"pprof", "folded", "svg", "html", "speedscope"} {
		a.get(strings.TrimPrefix(p.Text(fmt.Sprintf("document.querySelector('[data-format=%s]').href", format)), a.url))
	}
	p.Do(chromedp.Click("#clear"))
	p.Text(`(list => { list.value = 'cpu-clock'; list.dispatchEvent(new Event('change')) })(document.getElementById('event'))`)
	p.expectTotal("")

	a.stop(syscall.SIGTERM)
	p.Do(chromedp.Click("#refresh"))
	p.Expect("#error", "The agent does not answer.")
}
