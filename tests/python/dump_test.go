package python_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/inspect"
)

// startHung returns once the program's main thread is stuck, with what the interpreter said of its other threads.
func startHung(t *testing.T, p python) (cmd *exec.Cmd, told map[int][]string) {
	t.Helper()
	cmd = testkit.Command(t, p.path, "-S", "testdata/hung.py")
	if err := json.Unmarshal([]byte(testkit.StartReady(t, cmd)), &told); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the main thread is stuck", func() bool {
		text, _ := testkit.Run(t, testkit.Stackweave(t), "dump", "-p", strconv.Itoa(cmd.Process.Pid))
		return strings.Contains(text, "Pattern.match") || strings.Contains(text, "_match") && strings.Contains(text, "backtrack (")
	})
	return cmd, told
}

// scriptCalls returns a thread's Python frames, leaf first.
func scriptCalls(thread *inspect.Thread) (calls []string) {
	for _, call := range thread.Calls() {
		if call.Runtime == "python" && call.Name() != "[GIL wait]" {
			calls = append(calls, fmt.Sprint(call.Name(), ":", call.Line().Line))
		}
	}
	return calls
}

func requireHung(t *testing.T, p python, process *inspect.Process, told map[int][]string) {
	t.Helper()
	remarks := map[string]string{}
	for i := range process.Threads {
		thread := &process.Threads[i]
		calls := scriptCalls(thread)
		if thread.Incomplete != "" || len(calls) == 0 || thread.ID != process.PID && !slices.Equal(calls, told[thread.ID]) {
			t.Fatalf("thread %d (%s) has %q, and told %q", thread.ID, thread.Incomplete, calls, told[thread.ID])
		}
		remarks[regexp.MustCompile(`(?:prefix)?(\w+) \(`).FindStringSubmatch(calls[0])[1]] = thread.Remark
	}
	want := map[string]string{"match": "holds the GIL", "eager": "waits for the GIL", "queue": "", "nap": ""}
	if p.freeThreaded {
		want["match"], want["eager"] = "", ""
	}
	if fmt.Sprint(remarks) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", remarks, want)
	}
}

func TestDump(t *testing.T) { testDump(t, debian(t)) }

func testDump(t *testing.T, p python) {
	cmd, told := startHung(t, p)
	pid, inspector := strconv.Itoa(cmd.Process.Pid), inspect.New(inspect.Options{})
	defer inspector.Close()
	// A thread that waits for the GIL leaves the kernel every few milliseconds.
	var live *inspect.Process
	var err error
	isWaiting := func(p *inspect.Process) bool {
		return slices.ContainsFunc(p.Threads, func(thread inspect.Thread) bool { return thread.Remark == "waits for the GIL" })
	}
	testkit.Eventually(t, "a thread waits for the GIL", func() bool {
		live, err = inspector.Process(cmd.Process.Pid)
		return err != nil || p.freeThreaded || isWaiting(live)
	})
	if err != nil {
		t.Fatal(err)
	}
	requireHung(t, p, live, told)

	var dead *inspect.Process
	testkit.Eventually(t, "a thread waits for the GIL in a core", func() bool {
		dead, err = inspector.Core(testkit.Gcore(t, pid), inspect.CoreOptions{})
		return err != nil || p.freeThreaded || isWaiting(dead)
	})
	if err != nil {
		t.Fatal(err)
	}
	requireHung(t, p, dead, told)

	text, _ := testkit.Run(t, testkit.Stackweave(t), "dump", "-p", pid)
	native, _ := testkit.Run(t, testkit.Stackweave(t), "dump", "--runtimes=none", "-p", pid)
	if !regexp.MustCompile(`backtrack \(hung\.py\) .*hung\.py:\d+\n.* main \(hung\.py\)`).MatchString(text) ||
		strings.Contains(text, "holds the GIL") == p.freeThreaded || strings.Contains(native, "hung.py") {
		t.Errorf("with Python's frames:\n%s\nand without:\n%s", text, native)
	}
}

func TestThreadsThatSleptBeforeTheRecording(t *testing.T) {
	cmd, _ := startHung(t, debian(t))
	profile, _ := testkit.Record(t, "-e", "off-cpu", "-d", "500ms", "-p", strconv.Itoa(cmd.Process.Pid))
	profile.RequireComplete(t, 0.99)
	profile.RequireShare(t, 0.2, `;Thread\.run \(threading\.py\);Desk\.queue \(hung\.py\);`)
	profile.RequireShare(t, 0.2, `;doze \(hung\.py\);nap \(hung\.py\);`)
	profile.RequireShare(t, 0.2, `;eager \(hung\.py\);\[GIL wait\];`)
}

func TestCrashShowsItsPythonLine(t *testing.T) {
	cmd := testkit.Command(t, testkit.Stackweave(t), "dump", "--on-crash", "--", debian(t).path, "-c", "import ctypes\ndef peek(): ctypes.string_at(8)\npeek()")
	if output, _ := cmd.CombinedOutput(); !regexp.MustCompile(`(?s)ffi_call.*string_at \(__init__\.py\).*peek \(<string>\) [^\n]*:2\n`).Match(output) {
		t.Errorf("%s", output)
	}
}
