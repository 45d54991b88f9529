// Package files tests that code is found, and told apart, wherever it is stored, with BPF, without it, and by dump.
package files

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	exactShare = 0.97
	toMain     = `^[^;]+;_start;[^;]+;[^;]+;main`
)

type recorder func(t *testing.T, args ...string) testkit.Folded

func withBPF(t *testing.T, args ...string) testkit.Folded {
	t.Helper()
	profile, _ := testkit.Record(t, args...)
	return profile
}

// withoutBPF stays root, so that kernel.perf_event_paranoid does not matter.
func withoutBPF(t *testing.T, args ...string) testkit.Folded {
	t.Helper()
	testkit.NeedRoot(t)
	output, wrapper := filepath.Join(t.TempDir(), "profile.folded"), testkit.Build(t, "nobpf", "gcc", "../unprivileged/testdata/nobpf.c")
	_, summary := testkit.Run(t, wrapper, append([]string{strconv.Itoa(int(syscall.EPERM)), testkit.Stackweave(t), "record", "-o", output}, args...)...)
	if !strings.Contains(summary, "without BPF") {
		t.Fatalf("recorded with BPF: %s", summary)
	}
	return testkit.ReadFolded(t, output)
}

func forEachRecorder(t *testing.T, test func(*testing.T, recorder)) {
	t.Run("with BPF", func(t *testing.T) { test(t, withBPF) })
	t.Run("without BPF", func(t *testing.T) { test(t, withoutBPF) })
}

// requireDumped wants the stack of a program that says when it is ready to match, both live and in a core.
func requireDumped(t *testing.T, pattern string, core bool, command ...string) {
	t.Helper()
	cmd := testkit.Command(t, command[0], command[1:]...)
	testkit.StartReady(t, cmd)
	pid := strconv.Itoa(cmd.Process.Pid)
	sources := [][]string{{"-p", pid}}
	if path := filepath.Join(t.TempDir(), "core"); core {
		testkit.Run(t, "gcore", "-o", path, pid)
		sources = append(sources, []string{"--core", path + "." + pid})
	}
	for _, source := range sources {
		if got := dump(t, source...); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("dump %s has %s, want %s", source[0], got, pattern)
		}
	}
}

// dump returns the first thread's stack as a folded line has it.
func dump(t *testing.T, args ...string) string {
	t.Helper()
	var document struct {
		Processes []struct {
			Threads []struct {
				Incomplete string
				Frames     []struct {
					Function, Object, Offset string
					Inlined                  bool
				}
			}
		}
	}
	text, _ := testkit.Run(t, testkit.Stackweave(t), append([]string{"dump", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	thread := document.Processes[0].Threads[0]
	names := []string{"process" + thread.Incomplete}
	for _, frame := range slices.Backward(thread.Frames) {
		if frame.Function == "" {
			frame.Function = filepath.Base(frame.Object) + "+" + frame.Offset
		}
		names = append(names, frame.Function)
	}
	return strings.Join(names, ";")
}
