package python_test

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
	"github.com/stackweave/stackweave/userspace/collector"
)

const tasksScript = "testdata/tasks.py"

var taskTests = map[string]func(*testing.T, python){
	"waits": func(t *testing.T, p python) { requireTaskWaits(t, p.recordTasks(t, tasksScript, "waits")) },
	"late in a thread": func(t *testing.T, p python) {
		requireTaskWaits(t, p.recordTasks(t, "-c", "import runpy, time; time.sleep(1.5); runpy.run_path('"+tasksScript+"')", "in_thread"))
	},
	"blocked loop": testBlockedLoop, "short": testShortTasks, "churn": testTaskChurn, "crowd": testTaskCrowd, "foreign": testForeignTasks,
}

func TestTasks(t *testing.T) {
	p := debian(t)
	for name, test := range taskTests {
		t.Run(name, func(t *testing.T) { test(t, p) })
	}
}

func (p python) recordTasks(t *testing.T, args ...string) testkit.Recording {
	t.Helper()
	return testkit.RecordEvents(t, append([]string{"-e", "parked", "--", p.path}, args...)...)
}

// requireTaskWaits holds the times against the program's clock, and the chains with their lines against cr_await.
func requireTaskWaits(t *testing.T, r testkit.Recording) {
	t.Helper()
	all := r.Select(t, "parked")
	all.RequireComplete(t, 1)
	reasons := map[string]string{
		"on_sleep": "sleep", "on_lock": "lock", "on_queue": "queue", "on_event": "event", "on_network": "I/O", "on_task": "task",
		"on_gather": "task", "on_thread": "executor", "on_generator": "event", "on_future": "future", "on_yield": "future", "on_opaque": "future",
	}
	for function, reason := range reasons {
		all.RequireNear(t, testkit.Waited(t, r.Summary, function), 0.1, `^[^;]+;timed \(tasks.py\);`+function+` \(tasks.py\);(.*;)?\[`+reason+`\]$`)
	}
	ours := map[string]int64{}
	for _, sample := range labelled.Read(t, r).Samples {
		var frames []string
		for _, location := range slices.Backward(sample.Stack[1:]) {
			frames = append(frames, fmt.Sprintf("%s:%d", location.Name(0), location.Lines[0].Line))
		}
		ours[strings.Join(frames, ";")] += sample.Values[0]
	}
	theirs := regexp.MustCompile(`(?m)^chain (.*;(on_\w+) .*)$`).FindAllStringSubmatch(r.Summary, -1)
	if len(theirs) != len(reasons) {
		t.Fatal(r.Summary)
	}
	for _, chain := range theirs {
		if ours[chain[1]] < testkit.Waited(t, r.Summary, chain[2])*9/10 {
			t.Errorf("%s has %d of %v", chain[1], ours[chain[1]], ours)
		}
	}
}

func testBlockedLoop(t *testing.T, p python) {
	r := p.recordTasks(t, tasksScript, "blocked")
	all := r.Select(t, "parked")
	all.RequireNear(t, testkit.Waited(t, r.Summary, "sleep"), 0.1, `;timed .*;\[ready\]$`)
	// The task that blocks the loop is running.
	all.RequireShare(t, 0.9, `;timed `)
}

func testShortTasks(t *testing.T, p python) {
	r := p.recordTasks(t, tasksScript, "short")
	r.Select(t, "parked").RequireNear(t, testkit.Waited(t, r.Summary, "query"), 0.25, `query \(tasks.py\);`)
}

// A function with one number awaits only those with the same.
func testTaskChurn(t *testing.T, p python) {
	all := testkit.RecordEvents(t, "-e", "parked", "-F", "5000", "--", p.path, tasksScript, "churn").Select(t, "parked")
	all.RequireComplete(t, 1)
	whole := regexp.MustCompile(`^[^;]+;outer_(\d+) \(made.py\);(?:middle_(\d+) \(made.py\);inner_(\d+) \(made.py\);sleep \(tasks.py\);__sleep0 \(tasks.py\);)?\[ready\]$`)
	made := all.Matching(`made\.py`)
	for folded := range made {
		if m := whole.FindStringSubmatch(folded); m == nil || m[2] != "" && (m[2] != m[1] || m[3] != m[1]) {
			t.Errorf("no task has had the chain %s", folded)
		}
	}
	if len(made) < 20 {
		t.Errorf("only %d chains were seen:\n%s", len(made), all)
	}
}

func testTaskCrowd(t *testing.T, p python) {
	const idle = 10_000
	cmd, output := testkit.Command(t, p.path, tasksScript, "crowd", fmt.Sprint(idle)), new(bytes.Buffer)
	cmd.Stderr = output
	begin, _ := cmd.StdinPipe()
	testkit.StartReady(t, cmd)
	c, err := collector.Start(collector.Options{PIDs: []int{cmd.Process.Pid}, Events: []string{"parked"}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	var counted, elapsed int64
	testkit.Eventually(t, "all idle tasks are counted", func() bool {
		time.Sleep(200 * time.Millisecond)
		profile := c.Flush()
		counted, elapsed = counted+labelled.Fold(profile, 0).Matching(`;idle .*\[event\]`).Total(), elapsed+int64(profile.Duration)
		return float64(counted) > 0.97*idle*float64(elapsed)
	})
	_ = begin.Close()
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	labelled.Fold(c.Flush(), 0).RequireNear(t, testkit.Waited(t, output.String(), "on_sleep"), 0.1, `;on_sleep .*\[sleep\]`)
}

func testForeignTasks(t *testing.T, p python) {
	if r := p.recordTasks(t, tasksScript, "foreign"); !strings.Contains(r.Summary, "not of the class _asyncio.Task") {
		t.Error(r.Summary)
	}
	const inPython = "import sys; sys.modules['_asyncio'] = None; import asyncio; asyncio.run(asyncio.sleep(2))"
	if r := p.recordTasks(t, "-c", inPython); !strings.Contains(r.Summary, "without its module _asyncio") {
		t.Error(r.Summary)
	}
}

func TestPythonWithoutAsyncio(t *testing.T) {
	if r := debian(t).recordTasks(t, "-c", "import time; time.sleep(0.3)"); !strings.Contains(r.Summary, "No recorded process has") {
		t.Error(r.Summary)
	}
}
