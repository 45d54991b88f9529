package agent

import (
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/browser"
	"github.com/stackweave/stackweave/internal/testkit/stored"
)

// markup is a process name that must stay text.
const markup = "<img src=x>"

// die runs a program that dies of a signal, and returns its PID and when it ran.
func die(p page, program string, args ...string) (pid int, during period) {
	during.from = time.Now().Truncate(time.Millisecond)
	cmd := testkit.Command(p.t, program, args...)
	if cmd.Run() == nil {
		p.t.Fatalf("%s did not crash", program)
	}
	during.to = time.Now()
	return cmd.Process.Pid, during
}

func testLive(p page, work []string) {
	directory := p.t.TempDir()
	args := []string{"-F", "499", "--interval", "500ms", "-e", "off-cpu", "--config", keepOnly(p.t, "early|<img.*|faller|sh|sleep|stackweave")}
	a := start(p.t, directory, args...)
	testkit.Run(p.t, work[1], "200")
	a.finishInterval()
	p.Open(a.url + "/#label=comm!%3Dstackweave")
	p.Expect("#legend", markup)
	p.focus(".sw-scroller")
	p.Keys(browser.Down, browser.Enter)
	p.status(markup)

	// The graph keeps up by itself, and stays where the user has zoomed to.
	testkit.Run(p.t, work[0], "100")
	testkit.Run(p.t, "sleep", "0.3")
	fallen, fall := die(p, work[2])
	aborted, _ := die(p, "sh", "-c", "kill -ABRT $$")
	p.Expect("#legend", "2 crashes")
	p.Until("$('.sw-status').innerText.startsWith('<img') && !$('.sw-status').innerText.includes('100.0%')")
	p.Keys(browser.Escape)
	p.total(a.folded("label=comm!=stackweave").Total())
	if shown, saved := p.shown(), p.downloaded(a).Total(); shown != saved {
		p.t.Errorf("the graph has %d samples, and its download %d", shown, saved)
	}

	p.Open(a.url + "/#event=off-cpu")
	p.Expect("#unit", "threads blocked")
	p.caption("blocked on average")
	p.Expect("#legend", "sleep")
	if got := p.Text("#legend") + fmt.Sprint(p.downloaded(a)); strings.Contains(got, "stackweave") {
		p.t.Errorf("the agent's own threads are in %s", got)
	}
	p.click("#own")
	p.Expect("#legend", "stackweave")

	// A failure leaves nothing that could pass for the answer.
	p.settle()
	a.stop(syscall.SIGTERM)
	p.Choose("#event", "cpu-clock")
	p.Expect("#error", "The agent does not answer.")
	p.Until("!$('canvas') && !$('#downloads [href]') && !$('#caption').innerText && !$('#chart .band')")

	// The list outlives the agent.
	a = start(p.t, directory, args...)
	p.Open(a.url + "/#zone=UTC&" + period{time.Now().Add(-time.Hour), time.Now()}.query())
	p.click("#legend .crash")
	p.Expect("#crash-rows", fmt.Sprintf("sh %d SIGABRT", aborted))
	p.Expect("#crash-rows tr:last-child", fmt.Sprintf("faller %d SIGSEGV fall ← outer ← main", fallen))
	// The kernel's clock is turned into the wall's with an error that load can raise.
	const slack = 200 * time.Millisecond
	if at := must(time.Parse(time.DateTime, p.Text("#crash-rows tr:last-child button")))(p.t); at.Before(fall.from.Add(-slack)) || at.After(fall.to.Add(slack)) {
		p.t.Errorf("the crash is listed at %v, and happened within %v", at, fall)
	}
	p.Screenshot("agent-crashes")
	p.click("#crash-rows tr:last-child button")
	p.Expect(".sw-top", "100.0% fall")
	p.status("all 1 event")
	if got := p.Value(`[document.images.length, performance.getEntriesByType('resource').every(entry => entry.name.startsWith(location.origin))]`); got != "0,true" {
		p.t.Errorf("the images, and whether all came from the agent, are %s", got)
	}
}

// The interval is an hour, so it goes on growing after a selection has reached into it.
func testUntilNow(p page, work []string) {
	a := start(p.t, p.t.TempDir(), "-F", "499", "--interval", "1h", "--config", keepOnly(p.t, "early"))
	testkit.Run(p.t, work[0], "300")
	time.Sleep(time.Second) // the page cuts no shorter interval
	want := a.folded("").Total()
	p.Open(a.url)
	p.total(want)
	p.typeRange("selection", "-10m", "now")
	p.Until("location.hash.includes('selection')")
	p.settle()
	link := p.Value("location.href")
	p.Open("about:blank")
	testkit.Run(p.t, work[0], "100")
	time.Sleep(time.Second)
	p.Open(link)
	p.total(want)
	p.click("#clear")
	p.total(a.folded("").Total())
	p.click("#by-thread")
	p.focus(".sw-scroller")
	p.Keys(browser.Down)
	p.status("early/early")
}

func testTokenAndTLS(p page) {
	const token = "open-sesame"
	directory, begins := p.t.TempDir(), time.Now().Truncate(time.Hour).Add(-2*time.Hour)
	if err := stored.Interval(directory, 1, hourOf(begins, 0)); err != nil {
		p.t.Fatal(err)
	}
	certificateFile, keyFile, _ := certificate(p.t)
	a := start(p.t, directory, "-F", "20", "--listen", "0.0.0.0:0", "--token-file", write(p.t, "token", token),
		"--tls-cert", certificateFile, "--tls-key", keyFile, "--config", keepOnly(p.t, "nothing"))
	address := "https://127.0.0.1:" + must(url.Parse(a.url))(p.t).Port()
	if prompts := p.LogIn(address+"/#from=-6h", token); prompts == 0 {
		p.t.Error("the browser was not asked for the token")
	}
	p.total(coreHour / 2)
	p.Until("$('#label-values').options.length === 1")
	if got := p.Value("fetch($('[data-format=folded]').href).then(response => response.text())"); !strings.Contains(got, "web;main;serve;Ledger.post (ledger.py) 28800") {
		p.t.Errorf("the download is %q", got)
	}
	p.Open(strings.Replace(address, "//", "//anyone:"+token+"@", 1) + "/#from=-1d")
	p.total(coreHour / 2)
}
