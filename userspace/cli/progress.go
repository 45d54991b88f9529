package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// progressLine is where a terminal shows progress: what to write first, around each text, and last.
type progressLine struct{ open, format, close string }

var (
	onLastLine = progressLine{"", "\r\x1b[K%4.0f s  %s", "\r\x1b[K"}
	// inTitle leaves the screen to a command. The terminal's own title is saved and restored.
	inTitle = progressLine{"recording the command; Ctrl-C ends it\n\x1b[22;2t", "\x1b]2;%.0f s  %s\a", "\x1b]2;\a\x1b[23;2t"}
)

// show keeps a text up to date on standard error, if that is a terminal, until stop is first called.
func (p progressLine) show(wanted bool, text func() string) (stop func()) {
	const interval = 250 * time.Millisecond
	if !wanted || !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	quit, start := make(chan struct{}), time.Now()
	fmt.Fprint(os.Stderr, p.open)
	var wait sync.WaitGroup
	wait.Go(func() {
		for {
			fmt.Fprintf(os.Stderr, p.format, time.Since(start).Seconds(), text())
			select {
			case <-quit:
				fmt.Fprint(os.Stderr, p.close)
				return
			case <-time.After(interval):
			}
		}
	})
	return sync.OnceFunc(func() {
		close(quit)
		wait.Wait()
	})
}
