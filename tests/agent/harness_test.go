// Package agent tests "stackweave agent" as a user runs it. The agent samples all that it can see, so every test that
// starts one is confined. Those that mostly wait are parallel.
package agent

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

const patience = 2 * time.Minute

// TestMain asks Go for the command once, and not for each agent. The confined runs inherit the answer.
func TestMain(m *testing.M) {
	const variable = "STACKWEAVE_BINARY"
	if os.Getenv(variable) == "" && os.Getenv(guestVariable) == "" {
		// If this fails, the first test to need the command says why.
		if path, err := exec.Command("go", "tool", "-n", "stackweave").Output(); err == nil {
			_ = os.Setenv(variable, strings.TrimSpace(string(path)))
		}
	}
	m.Run()
}

type agent struct {
	t       *testing.T
	cmd     *exec.Cmd
	url     string
	logFile string
	// ended is closed once the process has been waited for.
	ended chan struct{}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	name = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// programs builds testdata/work.c under each name.
func programs(t *testing.T, names ...string) (paths []string) {
	t.Helper()
	built := testkit.Build(t, "work", "gcc", "-O1", "-g", "-fomit-frame-pointer", "testdata/work.c")
	for _, name := range names {
		paths = append(paths, filepath.Join(filepath.Dir(built), name))
		if err := os.Link(built, paths[len(paths)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func crash(t *testing.T, program string) {
	t.Helper()
	if err := testkit.Command(t, program).Run(); err == nil {
		t.Fatal("the program did not crash")
	}
}

func command(t *testing.T, directory string, args ...string) *exec.Cmd {
	t.Helper()
	return testkit.Command(t, testkit.Stackweave(t), append([]string{"agent", "--data-dir", directory, "--listen", "127.0.0.1:0"}, args...)...)
}

// start returns once the agent is sampling.
func start(t *testing.T, directory string, args ...string) *agent {
	t.Helper()
	a := &agent{t: t, cmd: command(t, directory, args...), logFile: write(t, "log", ""), ended: make(chan struct{})}
	log := must(os.OpenFile(a.logFile, os.O_WRONLY, 0))(t)
	defer func() { _ = log.Close() }()
	a.cmd.Stderr = log
	if err := a.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = a.cmd.Wait()
		close(a.ended)
	}()
	t.Cleanup(func() { <-a.ended })
	a.await("it samples", func() bool {
		a.url = regexp.MustCompile(`https?://[^/\s]+`).FindString(a.log())
		return a.url != ""
	})
	return a
}

func (a *agent) log() string { return string(must(os.ReadFile(a.logFile))(a.t)) }

func (a *agent) await(what string, done func() bool) {
	a.t.Helper()
	for deadline := time.After(patience); !done(); {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-a.ended:
			a.t.Fatalf("the agent ended before %s:\n%s", what, a.log())
		case <-deadline:
			a.t.Fatalf("gave up waiting until %s; the agent said:\n%s", what, a.log())
		}
	}
}

func (a *agent) stop(signal syscall.Signal) {
	a.t.Helper()
	if err := a.cmd.Process.Signal(signal); err != nil {
		a.t.Fatal(err)
	}
	if <-a.ended; !a.cmd.ProcessState.Success() && signal != syscall.SIGKILL {
		a.t.Fatalf("%s:\n%s", a.cmd.ProcessState, a.log())
	}
}

func (a *agent) request(path string) *http.Request {
	return must(http.NewRequestWithContext(a.t.Context(), http.MethodGet, a.url+path, nil))(a.t)
}

func (a *agent) send(client *http.Client, request *http.Request) (status int, body string) {
	a.t.Helper()
	response := must(client.Do(request))(a.t)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(a.t))
}

func (a *agent) get(path string) string {
	a.t.Helper()
	status, body := a.send(http.DefaultClient, a.request(path))
	if status != http.StatusOK {
		a.t.Fatalf("%s: %d %s", path, status, body)
	}
	return body
}

func (a *agent) folded(query string) testkit.Folded {
	a.t.Helper()
	return testkit.ReadFolded(a.t, write(a.t, "profile.folded", a.get("/api/v1/profile?format=folded&"+query)))
}

func (a *agent) metric(name string) float64 {
	a.t.Helper()
	text := a.get("/metrics")
	match := regexp.MustCompile(`(?m)^stackweave_` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(text)
	if match == nil {
		a.t.Fatalf("no %s in:\n%s", name, text)
	}
	return must(strconv.ParseFloat(match[1], 64))(a.t)
}

// finishInterval returns once all that has happened is in a finished interval.
func (a *agent) finishInterval() {
	a.t.Helper()
	before := a.metric("history_intervals_total")
	a.await("an interval is finished", func() bool { return a.metric("history_intervals_total") >= before+2 })
}
