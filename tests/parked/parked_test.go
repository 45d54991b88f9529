// Package parked_test drives the event parked on Go programs. tests/haskell has the same for GHC's.
package parked_test

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
	"github.com/stackweave/stackweave/userspace/collector"
)

const source = "testdata/waits/main.go"

var reasons = map[string]string{
	"onChannel": "chan receive", "onSelect": "select", "onMutex": "(sync.Mutex.Lock|semacquire)", "onNetwork": "IO wait", "onSleep": "sleep",
}

// requireWaits holds a profile against what the program says of itself.
func requireWaits(t *testing.T, all testkit.Folded, output string) {
	t.Helper()
	all.RequireComplete(t, 1)
	all.RequireShare(t, 1, `;main\.`)
	for function, reason := range reasons {
		all.RequireNear(t, testkit.Waited(t, output, function), 0.1, `;runtime/pprof.Do;main.main.func\d;main.`+function+`;(.*;)?\[`+reason+`\]`)
	}
}

func TestGoroutines(t *testing.T) {
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			program := testkit.BuildGo(t, release, "waits", "-ldflags=-s -w", "-buildmode=pie", source)
			// The shell makes it a descendant, which has to be noticed.
			r := testkit.RecordEvents(t, "-e", "parked,cpu-clock", "--", "sh", "-c", program+" 2s; true")
			all := labelled.Stacks(t, r, "parked")
			requireWaits(t, all, r.Summary)
			all.RequireNear(t, all.Matching(` tenant=`).Total()*3/4, 0.05, ` tenant=acme$`)
			all.Matching(`main\.on`).RequireShare(t, 1, ` tenant=(acme|zenith)$`)
		})
	}
}

// crowd starts the program with idle goroutines. The others begin to wait when the pipe is closed.
func crowd(t *testing.T, idle int) (cmd *exec.Cmd, begin io.Closer, output *bytes.Buffer) {
	t.Helper()
	testkit.NeedRoot(t)
	cmd, output = testkit.Command(t, testkit.BuildGo(t, "go", "waits", source), "2s", fmt.Sprint(idle)), new(bytes.Buffer)
	cmd.Stderr = output
	begin, _ = cmd.StdinPipe()
	testkit.StartReady(t, cmd)
	return cmd, begin, output
}

func TestBesideManyIdleGoroutines(t *testing.T) {
	const idle = 30_000
	cmd, begin, output := crowd(t, idle)
	c, err := collector.Start(collector.Options{PIDs: []int{cmd.Process.Pid}, Events: []string{"parked"}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	flush := func() (testkit.Folded, time.Duration) {
		profile := c.Flush()
		return labelled.Fold(profile, 0), profile.Duration
	}
	// These waits began before the recording and outlast it. Each flush has the part inside, once all have been read.
	var counted, elapsed int64
	testkit.Eventually(t, "all idle goroutines are counted", func() bool {
		time.Sleep(200 * time.Millisecond)
		part, duration := flush()
		counted, elapsed = counted+part.Matching(`;main.idle;.*\[chan receive\]`).Total(), elapsed+int64(duration)
		return float64(counted) > 0.97*idle*float64(elapsed)
	})
	_ = begin.Close()
	time.Sleep(time.Second)
	first, duration := flush()
	first.RequireNear(t, idle*int64(duration), 0.1, `;main.idle;`)
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	all, _ := flush()
	for key, value := range first {
		all[key] += value
	}
	requireWaits(t, all, output.String())
}

func TestRunningProcess(t *testing.T) {
	cmd, _, _ := crowd(t, 4)
	r := testkit.RecordEvents(t, "-e", "parked", "-p", fmt.Sprint(cmd.Process.Pid), "-d", "1s")
	r.Select(t, "parked").RequireNear(t, 4*int64(labelled.Read(t, r).Duration), 0.05, `^waits;.*;main.idle;`)
}

// Waits far shorter than a look's interval are right on average, and running is not counted.
func TestShortWaits(t *testing.T) {
	r := testkit.RecordEvents(t, "-e", "parked", "-F", "999", "--", testkit.BuildGo(t, "go", "short", "testdata/short/main.go"), "2s")
	all := r.Select(t, "parked")
	all.RequireComplete(t, 1)
	all.RequireNear(t, testkit.Waited(t, r.Summary, "query"), 0.2, `;main.query;`)
}

func TestProgramThatStartsItselfAgain(t *testing.T) {
	t.Setenv("WAITS_AGAIN", "1")
	r := testkit.RecordEvents(t, "-e", "parked", "--", testkit.BuildGo(t, "go", "waits", source), "2s")
	requireWaits(t, labelled.Stacks(t, r, "parked"), r.Summary)
}

func TestProgramWithoutGreenThreads(t *testing.T) {
	if r := testkit.RecordEvents(t, "-e", "parked", "--", "sleep", "0.1"); !strings.Contains(r.Summary, "No recorded process has goroutines") {
		t.Error(r.Summary)
	}
}
