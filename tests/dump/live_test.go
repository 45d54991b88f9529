package dump_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestLive(t *testing.T) {
	t.Parallel()
	crowd := build(t, "gcc", "crowd.c", "-w")
	for name, test := range map[string]func(*testing.T, string){
		"a thousand threads": thousandThreads, "killed halfway": killedHalfway, "uninterruptible sleep": uninterruptibleSleep,
		"stopped": staysStopped, "threads come and go": churning, "main thread has exited": leaderless, "hostile name": hostileName,
		"one bad process": oneBadProcess, "deleted program": deletedProgram, "tree": tree, "failed walk": failedWalk, "profiles": profiles,
	} {
		t.Run(name, func(t *testing.T) { test(t, crowd) })
	}
}

func thousandThreads(t *testing.T, crowd string) {
	p := startAsleep(t, crowd, "1000")
	got := dump(t, "-p", p.pid, "--args").Processes[0]
	if len(got.Threads) != 1001 || got.Pause <= 0 {
		t.Fatalf("%d threads, paused for %v ms", len(got.Threads), got.Pause)
	}
	numbers := map[string]bool{}
	for _, th := range got.Threads[1:] {
		if !th.Complete || !th.calls("rest", "work") || th.Name != "worker" || th.State != "sleeping" {
			t.Fatalf("thread %d (%s, %s) has %v", th.TID, th.Name, th.State, th.functions())
		}
		numbers[th.frame(t, "work").variable(t, "number").Value] = true
	}
	if len(numbers) != 1000 {
		t.Errorf("%d different arguments", len(numbers))
	}
	p.requireRunning(t)
}

func killedHalfway(t *testing.T, crowd string) {
	p := startAsleep(t, crowd, "1000")
	leaderIsHeld := func() bool {
		return strings.Contains(string(must(os.ReadFile("/proc/"+p.pid+"/status"))), "State:\tt")
	}
	for hits, tries := 0, 0; hits < 3; tries++ {
		if tries == 100 {
			t.Fatal("never caught it during a pause")
		}
		dumper := testkit.Command(t, testkit.Stackweave(t), "dump", "-p", p.pid, "--locals")
		if err := dumper.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan bool, 1)
		go func() { ended <- dumper.Wait() == nil }()
		for len(ended) == 0 {
			if leaderIsHeld() && dumper.Process.Kill() == nil {
				hits++
				break
			}
		}
		<-ended
		p.requireRunning(t)
	}
}

func uninterruptibleSleep(t *testing.T, crowd string) {
	p := startAsleep(t, crowd, "2", "sleeper")
	threads := dump(t, "-p", p.pid, "--args").Processes[0].Threads
	if len(threads) != 4 || !threads[0].calls("main") || !threads[1].calls("rest", "work") {
		t.Fatalf("got %+v", threads)
	}
	if sleeper := threads[3]; sleeper.State != "uninterruptible sleep" || !sleeper.calls("sleeper") || !sleeper.Complete {
		t.Errorf("the sleeper is in %s with %v", sleeper.State, sleeper.functions())
	}
	if p.traced() {
		t.Error("a thread is still attached")
	}
	must(fmt.Fprint(p.input, "x"))
	p.expect(t, "woken\n")
}

func staysStopped(t *testing.T, crowd string) {
	p := startAsleep(t, crowd, "2")
	stopped := func() bool { return slices.Equal(p.statuses("State"), []string{"T", "T", "T"}) }
	_ = p.Process.Signal(syscall.SIGSTOP)
	testkit.Eventually(t, "stopped", stopped)
	requireText(t, dumpText(t, "-p", p.pid), "(crowd): stopped", " main at crowd.c")
	testkit.Eventually(t, "stopped again", stopped)
	_ = p.Process.Signal(syscall.SIGCONT)
	p.requireRunning(t)
}

func churning(t *testing.T, crowd string) {
	p := start(t, crowd, "2", "churn")
	for range 5 {
		if threads := dump(t, "-p", p.pid).Processes[0].Threads; len(threads) < 4 || !threads[0].calls("main") {
			t.Fatalf("got %+v", threads)
		}
	}
	p.requireRunning(t)
}

func leaderless(t *testing.T, crowd string) {
	p := startAsleep(t, crowd, "2", "leaderless")
	if threads := dump(t, "-p", p.pid).Processes[0].Threads; len(threads) != 2 || !threads[0].calls("rest", "left", "work") {
		t.Errorf("got %+v", threads)
	}
}

func hostileName(t *testing.T, crowd string) {
	p := startAsleep(t, crowd, "0", "name")
	requireText(t, dumpText(t, "-p", p.pid), `(a\x0a#9 \x1b[2J): sleeping`)
	requireText(t, dumpText(t, "-p", p.pid, "--tree"), `(a\x0a#9 \x1b[2J)`+"\n")
}

func oneBadProcess(t *testing.T, crowd string) {
	const noSuchPID = "4194305" // above the kernel's limit
	p := startAsleep(t, crowd, "1")
	worker := strconv.Itoa(dump(t, "-p", p.pid).Processes[0].Threads[1].TID)
	o := attempt(t, "--json", "-p", noSuchPID+","+worker+","+p.pid)
	if got := o.decode(t).Processes; o.status != 1 || len(got) != 1 || len(got[0].Threads) != 2 {
		t.Errorf("status %d, %+v", o.status, got)
	}
	requireText(t, o.stderr, "process "+noSuchPID+": no such process")
}

func deletedProgram(t *testing.T, crowd string) {
	copied := filepath.Join(t.TempDir(), "copy")
	testkit.Run(t, "cp", crowd, copied)
	p := startAsleep(t, copied, "1")
	testkit.Run(t, "rm", copied)
	requireText(t, dumpText(t, "-p", p.pid, "--args"), "left (number=0) at crowd.c")
}

// leaves returns the number of threads at each leaf, in order.
func (n *node) leaves() (counts []int) {
	if len(n.Threads) > 0 {
		counts = append(counts, len(n.Threads))
	}
	for _, child := range n.Children {
		counts = append(counts, child.leaves()...)
	}
	slices.Sort(counts)
	return counts
}

func tree(t *testing.T, crowd string) {
	pids := startAsleep(t, crowd, "6").pid + "," + startAsleep(t, crowd, "6").pid
	for key, want := range map[string][]int{
		"function": {2, 4, 8}, "line": {2, 4, 4, 4}, "offset": {2, 4, 4, 4}, "address": {1, 1, 2, 2, 2, 2, 2, 2},
	} {
		if got := dump(t, "-p", pids, "--tree", "--merge-by", key).Tree; got.Count != 14 || !slices.Equal(got.leaves(), want) {
			t.Errorf("by %s: %d threads, with leaves of %v; want %v", key, got.Count, got.leaves(), want)
		}
	}
	requireText(t, dumpText(t, "-p", pids, "--tree"), "14 threads, merged by function", "12  work\n", "├─ 8  right\n", "└─ 4  left\n", "=> 8 threads: ")
}

func failedWalk(t *testing.T, crowd string) {
	p := startAsleep(t, crowd, "0", "lost")
	got := dump(t, "-p", p.pid, "--tree")
	lost := got.Processes[0].Threads[1]
	if last := lost.Frames[len(lost.Frames)-1]; lost.Complete || last.Function != "lost" || last.Complete || last.Bottom {
		t.Errorf("got %+v", lost)
	}
	if !slices.ContainsFunc(got.Tree.Children, func(n *node) bool { return n.Incomplete == "bad return address" && n.Count == 1 }) {
		t.Error("the tree doesn't flag the walk")
	}
	requireText(t, dumpText(t, "-p", p.pid), "\n[incomplete: bad return address]\n")
	requireText(t, dumpText(t, "-p", p.pid, "-o", "-"), "crowd;[incomplete: bad return address];lost;")
}

func profiles(t *testing.T, crowd string) {
	pids, directory := startAsleep(t, crowd, "6").pid+","+startAsleep(t, crowd, "3").pid, t.TempDir()
	args := []string{"-p", pids, "--tree"}
	for _, name := range []string{"a.folded", "a.html", "a.svg", "a.pb.gz", "a.speedscope.json"} {
		args = append(args, "-o", filepath.Join(directory, name))
	}
	dumpText(t, args...)
	folded := string(must(os.ReadFile(filepath.Join(directory, "a.folded"))))
	requireText(t, folded, ";work;right;rest;pause 6\n", ";work;left;rest;pause 3\n")
	if again, _ := testkit.Run(t, testkit.Stackweave(t), "report", filepath.Join(directory, "a.pb.gz"), "-o", "-"); again != folded {
		t.Errorf("the pprof file holds\n%s\nwant\n%s", again, folded)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                                "exactly one of",
		"--core c --on-crash true":        "exactly one of",
		"--on-crash":                      "needs a command",
		"--on-crash -- no-such-program":   "not found",
		"-p 0":                            "at least 1",
		"--core c extra":                  `unexpected "extra"`,
		"--exe e --on-crash true":         "go with --core",
		"--core c --merge-by colour":      "want address, offset, function or line",
		"--core c -o tree.xyz":            "tree.xyz",
		"--core missing":                  "no such file",
		"--core .":                        "not a regular file",
		"--core " + testkit.Stackweave(t): "not a core",
	} {
		if o := attempt(t, strings.Fields(args)...); o.status != 1 || !strings.Contains(o.stderr, want) {
			t.Errorf("dump %s: status %d, %q; want %q", args, o.status, o.stderr, want)
		}
	}
}

func TestTopIsPrintedWithoutAFile(t *testing.T) {
	testkit.NeedRoot(t)
	pid := strconv.Itoa(testkit.Start(t, "sleep", "600").Process.Pid)
	requireText(t, dumpText(t, "-p", pid, "--top", "1"), "share  function\n")
	if o := attempt(t, "-p", pid, "--top", "1", "--json"); o.status == 0 || !strings.Contains(o.stderr, "cannot share standard output") {
		t.Errorf("with --json: %+v", o)
	}
}
