package events

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

// Any process of the recorder's PID namespace may be a waker, so each test has a namespace of its own.

const (
	kernelFrames = `(;[^;]+_\[k\])+`
	// atLock and inAsk end the stack of a sleeper, and startOfMain begins that of a waker.
	atLock      = `;serve;[^\[]*pthread_mutex_lock[^\[]*` + kernelFrames
	inAsk       = `;asks;ask;[^;]*read` + kernelFrames
	startOfMain = `;_start;[^;]+;[^;]+;main;`
	inReply     = `answers;reply;[^;]*write` + kernelFrames + `;try_to_wake_up_\[k\]$`
	onRunQueue  = `;\[run queue\]$`
)

func buildWakers(t *testing.T) string {
	t.Helper()
	return testkit.Build(t, "wakers", "gcc", "-O2", "-fno-optimize-sibling-calls", "-pthread", "testdata/wakers.c")
}

func byHolder(holder string) string {
	return atLock + `;\[woken by wakers\]` + startOfMain + `locks;` + holder + `;[^\[]*pthread_mutex_unlock[^\[]*` + inKernel
}

func TestWaitersLeadToTheHolder(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	r := testkit.RecordEvents(t, "-e", "off-cpu,wall", "--wakers", "--", buildWakers(t), "locks", "8", "20")
	compact, audit := measured(t, r.Stdout)
	for _, event := range []string{"off-cpu", "wall"} {
		all := r.Select(t, event)
		all.RequireNear(t, compact, 0.1, byHolder("compact"))
		all.RequireNear(t, audit, 0.1, byHolder("audit"))
	}
	testkit.RequireText(t, r.Summary, " 0 lost")
	table, _ := testkit.Run(t, testkit.Stackweave(t), "report", r.Path, "-e", "off-cpu", "--focus", "^serve$", "--ignore", "sem_wait", "-n", "1")
	if !regexp.MustCompile(`in wakers\n.*pthread_mutex_lock.* < serve < .*\n  woken by wakers\n.*pthread_mutex_unlock.* < compact < locks < `).MatchString(table) {
		t.Errorf("the table does not lead to the holder:\n%s", table)
	}
	top, _ := testkit.Run(t, "go", "tool", "pprof", "-symbolize=none", "-top", "-nodefraction=0", "-sample_index=0", "-focus", "^serve$", r.Path)
	testkit.RequireText(t, top, "[woken by wakers]", " compact", " audit", "[run queue]")
}

// A trace harvests several times in each of these sleeps, and user space counts them.
func TestTraceTellsTheWaker(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	folded := filepath.Join(t.TempDir(), "all.folded")
	text, _ := testkit.Run(t, testkit.Stackweave(t), "record", "-e", "off-cpu", "--wakers", "--json", "-o", folded, "--",
		"sh", "-c", buildWakers(t)+" locks 1 250 > "+folded+".txt")
	printed, _ := os.ReadFile(folded + ".txt")
	compact, audit := measured(t, string(printed))
	testkit.ReadFolded(t, folded).RequireNear(t, compact, 0.1, byHolder("compact"))
	type moment struct {
		Time            time.Time
		Process, Thread string
		PID, TID        int
		Stack           []struct{ Function string }
	}
	asleep := testkit.Folded{}
	for line := range strings.Lines(text) {
		var event struct {
			moment
			Value time.Duration
			Waker *moment
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatal(err)
		}
		if by := event.Waker; by != nil {
			if by.Time.Before(event.Time) || by.Time.After(event.Time.Add(event.Value)) {
				t.Errorf("woken outside the sleep: %s", line)
			}
			key := fmt.Sprintf("%s %v by %s/%s %t %v", event.Thread, event.Stack, by.Process, by.Thread, by.TID == event.PID && by.PID == event.PID, by.Stack)
			asleep[key] += int64(by.Time.Sub(event.Time))
		}
	}
	asleep.RequireNear(t, compact, 0.1, `^worker .*\{serve\}.* by wakers/wakers true .*\{compact\} \{locks\}`)
	asleep.RequireNear(t, audit, 0.1, `^worker .*\{serve\}.* by wakers/wakers true .*\{audit\} \{locks\}`)
	asleep.Matching(`\{nap\}`).RequireShare(t, 1, ` by \[interrupt\]/ false `)
}

func TestTimerIsNotBlamedOnABystander(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	r := testkit.RecordEvents(t, "-e", "wall", "--wakers", "--", buildWakers(t), "timers", "100")
	asked, took := measured(t, r.Stdout)
	all := r.Select(t, "wall")
	naps := all.Matching(`;timers;nap;.*;\[`)
	naps.RequireNear(t, took, 0.1, ``)
	naps.RequireTotal(t, 0, `\[woken by wakers|bystander`)
	naps.Without(onRunQueue).RequireShare(t, 0.95, `_\[k\];\[woken by an interrupt\]($|;__sysvec_\w+_\[k\];.*hrtimer_wakeup_\[k\])`)
	// A late timer lengthens a sleep, but the wait for the bystanders' turns to end must not.
	if asleep := naps.Without(onRunQueue).Total(); asleep < asked*9/10 || asleep > asked+(took-asked)/2 {
		t.Errorf("asleep for %d of %d, having asked for %d", asleep, took, asked)
	}
	all.Matching(`;bystander.*;\[`).RequireShare(t, 0.9, onRunQueue)
}

// recordAsker records a process that asks another, which is no descendant of it, through pipes.
func recordAsker(t *testing.T, before ...string) testkit.Folded {
	t.Helper()
	program, output := buildWakers(t), filepath.Join(t.TempDir(), "asker.folded")
	args := append(before, testkit.Stackweave(t), "record", "-e", "off-cpu", "--wakers", "-o", output, "--", program, "asks", "30")
	backend, recorder := testkit.Command(t, program, "answers"), testkit.Command(t, args[0], args[1:]...)
	var summary strings.Builder
	recorder.Stdin, _ = backend.StdoutPipe()
	questions, _ := backend.StdinPipe()
	recorder.Stdout, recorder.Stderr = questions, &summary
	for _, step := range []func() error{backend.Start, recorder.Run, questions.Close, backend.Wait} {
		if err := step(); err != nil {
			t.Fatalf("%v\n%s", err, &summary)
		}
	}
	return testkit.ReadFolded(t, output)
}

func TestWakerInAnotherProcess(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	all := recordAsker(t)
	all.RequireShare(t, 1, `^wakers;`)
	all.Matching(`;ask;`).Without(onRunQueue).RequireShare(t, 0.95, inAsk+`;\[woken by backend\]`+startOfMain+inReply)
}

func TestWakerOutsideTheNamespaceIsNotWalked(t *testing.T) {
	testkit.NeedRoot(t)
	all := recordAsker(t, "unshare", "-pf", "--mount-proc", "--kill-child")
	all.Matching(`;ask;`).Without(onRunQueue).RequireShare(t, 0.95, inAsk+`;\[woken from outside the PID namespace\]$`)
	all.RequireTotal(t, 0, `backend|reply|pipe_write_\[k\].*try_to_wake_up`)
}

func TestWakerOverLoopback(t *testing.T) {
	if !testkit.ConfinedWithLoopback(t) {
		return
	}
	all, _ := testkit.Record(t, "-e", "off-cpu", "--wakers", "--", buildWakers(t), "loopback", "30")
	all.Matching(`;ask;`).Without(onRunQueue).RequireShare(t, 0.8, inAsk+`;\[woken by backend\]`+startOfMain+`over_loopback;`+inReply)
}

func TestSleepThatNothingEnds(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	w := startWaiting(t, buildKnown(t), 0)
	all, _ := testkit.Record(t, "-e", "off-cpu", "--wakers", "-d", "300ms", "-p", w.pid)
	all.RequireShare(t, 1, `_\[k\];\[still asleep\]$`)
	w.release(t)
}

func TestWakersNeedTimeOffACPU(t *testing.T) {
	testkit.RequireText(t, refusal(t, "record", "--wakers", "--", "true"), "off-cpu or wall")
}
