// Package browser drives headless Chromium for the tests of pages. It is apart from testkit because it is slow to build.
package browser

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/stackweave/stackweave/internal/testkit"
)

const patience = time.Minute

// Tab is one tab, 1280 by 720. An exception in its page fails the test.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

// Start starts $CHROMIUM, or chromium, until the test ends. It can reach no host but 127.0.0.1.
func Start(t testing.TB) *Tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Need(t, cmp.Or(os.Getenv("CHROMIUM"), "chromium"))), chromedp.WSURLReadTimeout(2*patience),
		chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	tab := &Tab{t, ctx}
	tab.Do(chromedp.EmulateViewport(1280, 720))
	listening, done := context.WithCancel(ctx)
	t.Cleanup(done)
	err := chromedp.Listen(listening, func(event any) {
		if thrown, ok := event.(*runtime.EventExceptionThrown); ok && listening.Err() == nil {
			t.Errorf("the page threw: %+v %+v", thrown.ExceptionDetails, thrown.ExceptionDetails.Exception)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return tab
}

// For returns the tab for use in a subtest.
func (b *Tab) For(t testing.TB) *Tab { return &Tab{t, b.ctx} }

// Do runs actions that must succeed.
func (b *Tab) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

// Text returns the value of an expression as a string, once what was done before has been drawn.
func (b *Tab) Text(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](
		"new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame)).then(() => "+expression+").then(String)",
		chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return text
}

// Expect waits until the text of the element that a selector finds contains something. White space counts as one space.
func (b *Tab) Expect(selector, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience / 4); ; {
		late := time.Now().After(deadline)
		got := strings.Join(strings.Fields(b.Text("document.querySelector(`"+selector+"`)?.innerText")), " ")
		if strings.Contains(got, want) {
			return
		}
		if late {
			b.t.Fatalf("%s shows %.500q, want %q", selector, got, want)
		}
	}
}

// Screenshot saves a picture for a person to look at, if $STACKWEAVE_SCREENSHOTS names a directory.
func (b *Tab) Screenshot(name string) {
	b.t.Helper()
	directory := os.Getenv("STACKWEAVE_SCREENSHOTS")
	if directory == "" {
		return
	}
	b.Text("0")
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(directory, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
