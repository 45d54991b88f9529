// Package events tests each kind of trigger through the command, on programs whose behaviour is known.
package events

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	// inMain starts a whole stack of the first thread, and inKernel ends one.
	inMain   = `^known;_start;[^;]+;[^;]+;main;`
	inKernel = `(;[^;]+_\[k\])+$`
)

func buildKnown(t *testing.T) string {
	t.Helper()
	return testkit.Build(t, "known", "gcc", "-O2", "-fno-optimize-sibling-calls", "-pthread", "testdata/known.c")
}

// waiting is "known awaits", which has said that it is ready.
type waiting struct {
	cmd    *exec.Cmd
	pid    string
	stdin  io.Writer
	stdout *bufio.Reader
}

func startWaiting(t *testing.T, program string, calls int) *waiting {
	t.Helper()
	w := &waiting{cmd: testkit.Command(t, program, "awaits", strconv.Itoa(calls))}
	w.stdin, _ = w.cmd.StdinPipe()
	stdout, _ := w.cmd.StdoutPipe()
	if err := w.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.cmd.Wait() })
	w.pid, w.stdout = strconv.Itoa(w.cmd.Process.Pid), bufio.NewReader(stdout)
	if _, err := w.stdout.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return w
}

// release lets it run to its end, and returns whether it found a probe in itself.
func (w *waiting) release(t *testing.T) (probed bool) {
	t.Helper()
	_, _ = fmt.Fprintln(w.stdin)
	text, _ := io.ReadAll(w.stdout)
	if err := w.cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	return string(text) == "probed\n"
}

func (w *waiting) awaitProbe(t *testing.T) {
	t.Helper()
	const breakpoint = 0xcc
	symbols, _ := testkit.Run(t, "nm", w.cmd.Path)
	before, _, _ := strings.Cut(symbols, " T probed\n")
	offset, _ := strconv.ParseInt(before[len(before)-16:], 16, 64)
	maps, _ := os.ReadFile("/proc/" + w.pid + "/maps")
	first, _, _ := strings.Cut(string(maps), "-")
	base, _ := strconv.ParseInt(first, 16, 64)
	memory, err := os.Open("/proc/" + w.pid + "/mem")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = memory.Close() }()
	code := make([]byte, 1)
	testkit.Eventually(t, "got a probe", func() bool {
		if _, err := memory.ReadAt(code, base+offset); err != nil {
			t.Fatal(err)
		}
		return code[0] == breakpoint
	})
}

// recordWhile records for as long as a function runs. The function must itself wait for the recording to start.
func recordWhile(t *testing.T, work func(recorder int), args ...string) testkit.Recording {
	t.Helper()
	testkit.NeedRoot(t)
	r := testkit.Recording{Path: filepath.Join(t.TempDir(), "profile.pb.gz")}
	cmd := testkit.Command(t, testkit.Stackweave(t), append([]string{"record", "-o", r.Path}, args...)...)
	var summary strings.Builder
	cmd.Stderr = &summary
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	work(cmd.Process.Pid)
	_ = cmd.Process.Signal(os.Interrupt)
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &summary)
	}
	r.Summary = summary.String()
	return r
}

// awaitPerfEvents returns once a process holds so many perf events.
func awaitPerfEvents(t *testing.T, pid, count int) {
	t.Helper()
	testkit.Eventually(t, "opened its perf events", func() bool {
		held := 0
		descriptors, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
		for _, path := range descriptors {
			if target, _ := os.Readlink(path); target == "anon_inode:[perf_event]" {
				held++
			}
		}
		return held >= count
	})
}

// refusal runs the command, which must fail, and returns what it said.
func refusal(t *testing.T, args ...string) string {
	t.Helper()
	cmd := testkit.Command(t, testkit.Stackweave(t), args...)
	cmd.Dir = t.TempDir()
	text, err := cmd.CombinedOutput()
	if err == nil {
		t.Errorf("%v succeeded:\n%s", args, text)
	}
	return string(text)
}

// measured returns the two times that a program has printed.
func measured(t *testing.T, text string) (first, second int64) {
	t.Helper()
	if _, err := fmt.Sscan(text, &first, &second); err != nil {
		t.Fatal(err)
	}
	return first, second
}
