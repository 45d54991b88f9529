// Package browser drives headless Chromium and Firefox over WebDriver BiDi, for the tests and benchmarks of pages.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

// A browser on a crowded machine can take minutes to start.
const patience = 5 * time.Minute

// Names lists the browsers.
var Names = []string{"chromium", "firefox"}

// Zone is the browsers' own time zone, 5:30 ahead of UTC.
const Zone = "Asia/Kolkata"

// Browser is a running browser with one tab. It can reach no host by name, and takes any certificate.
type Browser struct {
	name       string
	directory  string
	cmd        *exec.Cmd
	connection *connection
	tab        string

	mutex sync.Mutex
	// thrown holds the exceptions that pages did not catch.
	thrown   []string
	password string
	prompts  int
}

// Each runs a test in each browser, as a subtest. A browser is dear to start, so a package should call it once.
func Each(t *testing.T, test func(*testing.T, *Browser)) {
	for _, name := range Names {
		t.Run(name, func(t *testing.T) {
			for _, program := range recipes[name].programs {
				testkit.Need(t, program)
			}
			b, err := Start(name)
			if err != nil {
				t.Fatal(err)
			}
			defer b.Close()
			test(t, b)
		})
	}
}

// Run runs a subtest in a blank tab. An exception in its page fails it.
func (b *Browser) Run(t *testing.T, name string, test func(*testing.T, *Tab)) {
	t.Run(name, func(t *testing.T) {
		defer func() {
			b.mutex.Lock()
			defer b.mutex.Unlock()
			for _, exception := range b.thrown {
				t.Errorf("the page threw %s", exception)
			}
			b.thrown = nil
		}()
		test(t, b.Tab(t))
	})
}

// Start starts one of Names.
func Start(name string) (_ *Browser, err error) {
	b, recipe := &Browser{name: name}, recipes[name]
	if b.directory, err = os.MkdirTemp("", "browser-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			output, _ := os.ReadFile(filepath.Join(b.directory, "output"))
			err = fmt.Errorf("start %s: %w\n%s", name, err, output)
			b.Close()
		}
	}()
	args, capabilities, err := recipe.prepare(b.directory)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	port, err := b.launch(ctx, recipe, args)
	if err != nil {
		return nil, err
	}
	if b.connection, err = dial(ctx, "ws://127.0.0.1:"+port+"/session", b.onEvent); err != nil {
		return nil, err
	}
	return b, b.openSession(capabilities)
}

// launch returns the port that the program listens on.
func (b *Browser) launch(ctx context.Context, recipe recipe, args []string) (string, error) {
	output, err := os.Create(filepath.Join(b.directory, "output"))
	if err != nil {
		return "", err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command(recipe.programs[0], args...)
	cmd.Env = append(os.Environ(), "HOME="+b.directory, "TMPDIR="+b.directory, "TZ="+Zone, "LANG=C.UTF-8", "MOZ_CRASHREPORTER_DISABLE=1")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	for b.cmd = cmd; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		text, _ := os.ReadFile(output.Name())
		if match := recipe.port.FindSubmatch(text); match != nil {
			return string(match[1]), nil
		}
	}
	return "", ctx.Err()
}

func (b *Browser) openSession(capabilities object) error {
	capabilities["acceptInsecureCerts"], capabilities["webSocketUrl"] = true, true
	if err := b.connection.call("session.new", object{"capabilities": object{"alwaysMatch": capabilities}}, nil); err != nil {
		return err
	}
	var created struct{ Context string }
	if err := b.connection.call("browsingContext.create", object{"type": "tab"}, &created); err != nil {
		return err
	}
	b.tab = created.Context
	return b.connection.call("session.subscribe", object{"events": []string{"log.entryAdded"}}, nil)
}

func (b *Browser) onEvent(event message) {
	var about struct {
		Type, Text string
		StackTrace json.RawMessage
		Request    struct{ Request string }
	}
	_ = json.Unmarshal(event.Params, &about) // other events have other fields
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch {
	case event.Method == "log.entryAdded" && about.Type == "javascript":
		b.thrown = append(b.thrown, fmt.Sprintf("%s %.600s", about.Text, about.StackTrace))
	case event.Method == "network.authRequired":
		b.prompts++
		answer := object{
			"request": about.Request.Request, "action": "provideCredentials",
			"credentials": object{"type": "password", "username": "anyone", "password": b.password},
		}
		// If this fails, so does the navigation that waits for it.
		go func() { _ = b.connection.call("network.continueWithAuth", answer, nil) }()
	}
}

// Close ends the browser and all that it started.
func (b *Browser) Close() {
	if b.connection != nil {
		b.connection.close()
	}
	if b.cmd != nil {
		_ = syscall.Kill(-b.cmd.Process.Pid, syscall.SIGKILL)
		_ = b.cmd.Wait()
	}
	_ = os.RemoveAll(b.directory)
}
