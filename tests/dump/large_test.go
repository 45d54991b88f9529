package dump_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// overflowed returns what is printed of a stack of the given size that has overflowed, and the most memory that took.
func overflowed(t *testing.T, crash, how string, kilobytes int, flags ...string) (text string, megabytes int) {
	t.Helper()
	cmd, peak := testkit.Weighed(t, testkit.Stackweave(t), slices.Concat([]string{"dump"}, flags,
		[]string{"--on-crash", "--", "sh", "-c", `ulimit -s $2; exec "$0" "$1"`, crash, how, strconv.Itoa(kilobytes)})...)
	o := finish(t, cmd)
	if o.status != 139 {
		t.Fatalf("status %d: %s", o.status, o.stderr)
	}
	return o.stdout, peak()
}

func TestOverflowIsFolded(t *testing.T) {
	t.Parallel()
	crash := build(t, "gcc", "crash.c", "-w")
	for _, flag := range []string{"--args=false", "--args", "--tree"} {
		text, megabytes := overflowed(t, crash, "overflow", 8192, flag)
		if lines := strings.Count(text, "\n"); lines > 40 || megabytes > 250 {
			t.Errorf("%s: %d lines and %d MB", flag, lines, megabytes)
		}
		requireText(t, text, "the frame above, 26", " overflow", " main")
	}

	// The program counts its rounds, and the first round that is shown of the fold is the last.
	text, _ := overflowed(t, crash, "cycle", 512, "--args")
	fold := regexp.MustCompile(`\(depth=(\d+)\).*\n\[#(\d+) to #(\d+): the 3 frames above, (\d+) more times]\n#(\d+) (?:.*\n.*\n).*\(depth=(\d+)\)`).FindStringSubmatch(text)
	if fold == nil {
		t.Fatalf("no fold of three frames in:\n%.3000s", text)
	}
	number := func(i int) int { return must(strconv.Atoi(fold[i])) }
	if before, first, last, times, next, after := number(1), number(2), number(3), number(4), number(5), number(6); times < 5000 ||
		last-first+1 != 3*times || next != last+1 || before-after != times+1 {
		t.Errorf("the numbers do not add up in:\n%s", text)
	}
	if all, _ := overflowed(t, crash, "cycle", 512, "--all"); strings.Count(all, " factor at ") < 5000 || strings.Contains(all, "more times") {
		t.Errorf("--all prints %d lines", strings.Count(all, "\n"))
	}
}

func TestDumpDuringExec(t *testing.T) {
	t.Parallel()
	again := build(t, "gcc", "again.c")
	for _, args := range [][]string{nil, {"from another thread"}} {
		p, incomplete := start(t, again, args...), 0
		for range 25 {
			o := attempt(t, "--json", "-p", p.pid)
			if o.status != 0 {
				t.Fatalf("%v: status %d: %s", args, o.status, o.stderr)
			}
			for _, th := range o.decode(t).Processes[0].Threads {
				// A new thread has no caller yet, and none that the C library describes.
				starting := len(th.Frames) == 1 && strings.Contains(th.Frames[0].Function, "clone")
				if !th.Complete && th.Incomplete != "in exec" && !starting {
					t.Logf("%v: thread %d has %v, %s; %s", args, th.TID, th.functions(), th.Incomplete, o.stderr)
					incomplete++
				}
			}
		}
		// Any instruction of a program's start can be met here, and a few have no unwind info.
		if incomplete > 2 {
			t.Errorf("%v: %d stacks are incomplete", args, incomplete)
		}
		_ = p.Process.Kill()
	}
}
