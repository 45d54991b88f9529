package dump_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

type goroutine struct {
	thread
	ID             int
	Reason         string `json:"wait_reason"`
	Waited         int64  `json:"waited_ms"`
	Locked, System bool
	CreatedBy      struct {
		Function, File  string
		Line, Goroutine int
	} `json:"created_by"`
}

func goroutinesOf(t *testing.T, args ...string) map[int]goroutine {
	t.Helper()
	var d struct {
		Processes []struct {
			Notes []string
			Go    struct{ Goroutines []goroutine }
		}
	}
	if err := json.Unmarshal([]byte(dumpText(t, append(args, "--json")...)), &d); err != nil {
		t.Fatal(err)
	}
	byID := map[int]goroutine{}
	for _, g := range d.Processes[0].Go.Goroutines {
		byID[g.ID] = g
	}
	t.Log("notes:", d.Processes[0].Notes)
	return byID
}

var (
	goHeader  = regexp.MustCompile(`^goroutine (\d+) \[([^,\]]+)`)
	goCall    = regexp.MustCompile(`(?m)^(\S+)\(.*\)\n\t(\S+)`)
	goCreator = regexp.MustCompile(`(?m)^created by (.*)\n\t(\S+)`)
)

// agree holds one goroutine against the runtime's text for it.
func (g goroutine) agree(t *testing.T, text string) {
	t.Helper()
	if status := goHeader.FindStringSubmatch(text)[2]; status != g.Reason && (g.Reason != "" || status != g.State) ||
		g.Locked != strings.Contains(text, "locked to thread") || g.System || !g.Complete {
		t.Fatalf("%+v, want\n%s", g, text)
	}
	// The runtime hides its own frames, and wrappers.
	frames := g.Frames
	for n, call := range goCall.FindAllStringSubmatch(text, -1) {
		// It shows a system call at the line that told it of the call.
		anyLine := n == 0 && g.State == "syscall"
		i := slices.IndexFunc(frames, func(f frame) bool {
			return f.Function == call[1] && (anyLine || fmt.Sprint(f.File, ":", f.Line) == call[2])
		})
		if i < 0 {
			t.Fatalf("no %s at %s in %+v", call[1], call[2], g.Frames)
		}
		frames = frames[i+1:]
	}
	by := g.CreatedBy
	creator := strings.TrimSuffix(fmt.Sprint(by.Function, " in goroutine ", by.Goroutine), " in goroutine 0")
	if want := goCreator.FindStringSubmatch(text); creator != want[1] || fmt.Sprint(by.File, ":", by.Line) != want[2] {
		t.Fatalf("created by %+v, want\n%s", by, text)
	}
}

func requireGoroutines(t *testing.T, got map[int]goroutine, oracle string) {
	t.Helper()
	texts, tops := strings.Split(oracle, "\n\n")[1:], map[string]bool{}
	for _, text := range texts {
		id := must(strconv.Atoi(goHeader.FindStringSubmatch(text)[1]))
		got[id].agree(t, text)
		tops[got[id].Frames[0].SP] = true
		delete(got, id)
	}
	if len(tops) != len(texts) || len(texts) != 1108 {
		t.Errorf("%d goroutines have %d stack pointers, want 1108", len(texts), len(tops))
	}
	// The main goroutine has gone on since the runtime's dump, and has started one that spins.
	if !got[1].calls("main.main", "runtime.main") || got[1].System {
		t.Errorf("the main goroutine is %+v", got[1])
	}
	spinning := 0
	for id, g := range got {
		if g.calls("main.spin") && g.Complete && g.CreatedBy.Function == "main.main" {
			spinning++
		} else if id != 1 && !strings.HasPrefix(g.CreatedBy.Function, "runtime.") && !strings.HasPrefix(g.CreatedBy.Function, "unique.") {
			t.Errorf("the runtime does not list %+v", g)
		}
	}
	if spinning != 1 {
		t.Errorf("%d goroutines spin, want 1: %+v", spinning, got)
	}
}

// stopInSpin stops the program at a moment when its spinning goroutine is not on the way into or out of the scheduler.
func stopInSpin(t *testing.T, p *target) {
	t.Helper()
	testkit.Eventually(t, "stopped in spin", func() bool {
		_ = p.Process.Signal(syscall.SIGSTOP)
		testkit.Eventually(t, "stopped", func() bool { return !slices.ContainsFunc(p.statuses("State"), func(s string) bool { return s != "T" }) })
		if slices.ContainsFunc(dump(t, "-p", p.pid, "--runtimes", "none").Processes[0].Threads, func(th thread) bool { return th.calls("main.spin") }) {
			return true
		}
		_ = p.Process.Signal(syscall.SIGCONT)
		return false
	})
}

func TestGoroutinesAgreeWithTheRuntime(t *testing.T) {
	for _, release := range testkit.GoReleases {
		for name, flags := range map[string]string{"whole": "-ldflags=", "stripped": "-ldflags=-s -w"} {
			t.Run(release+"/"+name, func(t *testing.T) {
				program := testkit.BuildGo(t, release, "goroutines", flags, "testdata/goroutines/main.go")
				path, began := filepath.Join(t.TempDir(), "stacks"), time.Now()
				p := start(t, program, path)
				stopInSpin(t, p)
				oracle, live := string(must(os.ReadFile(path))), goroutinesOf(t, "-p", p.pid)
				for _, g := range live {
					if g.calls("main.receive") && (g.Waited < 10 || g.Waited > time.Since(began).Milliseconds()) {
						t.Fatalf("goroutine %d has waited %d ms, %s after the start", g.ID, g.Waited, time.Since(began))
					}
				}
				requireGoroutines(t, live, oracle)
				if name == "whole" {
					requireGoroutineText(t, p)
					return
				}
				requireGoroutines(t, goroutinesOf(t, "--core", testkit.Gcore(t, p.pid)), oracle)
			})
		}
	}
}

func requireGoroutineText(t *testing.T, p *target) {
	t.Helper()
	text := dumpText(t, "-p", p.pid)
	for _, want := range []string{
		`\n300 goroutines: chan receive.*\n +goroutines \d+, .* and 290 more\n(#.*\n)+created by main.main at main.go:\d+`,
		`\ngoroutine \d+: (sync.Mutex.Lock|semacquire).*\n(#.*\n)+#.* main.cross at main.go:`,
		`\ngoroutine \d+: syscall.*, on thread \d+\n`,
	} {
		if !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("no %s in\n%s", want, text)
		}
	}
	if folded := dumpText(t, "-p", p.pid, "--goroutines", "-o", "-"); !regexp.MustCompile(`main.receive;.* 300\n`).MatchString(folded) {
		t.Errorf("no 300 goroutines in\n%s", folded)
	}
	if folded := dumpText(t, "-p", p.pid, "-o", "-"); strings.Contains(folded, "main.receive") {
		t.Errorf("a profile of threads has goroutines:\n%s", folded)
	}
}
