package dump_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestOnCrash(t *testing.T) {
	t.Parallel()
	crash := build(t, "gcc", "crash.c", "-w")
	for _, c := range []struct {
		how, signal, address string
		status               int
		calls                []string
	}{
		{"fault", "SIGSEGV", "0x1234", 139, []string{"fault", "main"}},
		{"thread", "SIGSEGV", "0x1234", 139, []string{"fault"}},
		{"child", "SIGSEGV", "0x1234", 11, []string{"fault", "main"}},
		{"null-call", "SIGSEGV", "0x0", 139, []string{"0x0", "main"}},
		{"divide", "SIGFPE", "", 136, []string{"divide", "main"}},
		{"abort", "SIGABRT", "", 134, []string{"abort", "main"}},
		{"reraise", "SIGSEGV", "", 139, []string{"fault", "main"}},
	} {
		t.Run(c.how, func(t *testing.T) {
			o := attempt(t, "--json", "--on-crash", "--", crash, c.how)
			got := o.decode(t).Processes[0]
			if s := got.Signal; o.status != c.status || s.Name != c.signal || c.address != "" && s.Address != c.address || s.StackOverflow {
				t.Errorf("status %d, signal %+v", o.status, s)
			}
			if th := got.signalled(); !th.Complete || !th.calls(c.calls...) {
				t.Errorf("got %v %s", th.functions(), th.Incomplete)
			}
		})
	}
	for _, how := range []string{"overflow", "thread-overflow"} {
		t.Run(how, func(t *testing.T) { overflow(t, crash, how) })
	}
	for _, how := range []string{"handled", "exit"} {
		if o := attempt(t, "--on-crash", "--", crash, how); o != (outcome{status: 3}) {
			t.Errorf("%s: got %+v", how, o)
		}
	}
	o := attempt(t, "--args", "--on-crash", "--", "sh", "-c", `"$0" fault; "$0" divide; echo went on`, crash)
	requireText(t, o.stdout, "signal SIGSEGV (segmentation fault) in thread ", ", fault address 0x1234: address not mapped\n",
		"fault (address=0x1234) at crash.c", "integer division by zero", "divide (a=2, b=0)", "went on\n")
}

func (p process) signalled() thread {
	return p.Threads[slices.IndexFunc(p.Threads, func(th thread) bool { return th.TID == p.Signal.Thread })]
}

func overflow(t *testing.T, crash, how string) {
	o := attempt(t, "--json", "--args", "--on-crash", "--", "sh", "-c", `ulimit -s 512; exec "$0" "$1"`, crash, how)
	got := o.decode(t).Processes[0]
	th := got.signalled()
	depth := slices.Index(th.functions(), "overflow")
	if o.status != 139 || !got.Signal.StackOverflow || !th.Complete || depth < 5000 {
		t.Fatalf("status %d, signal %+v, %d frames %s", o.status, got.Signal, depth, th.Incomplete)
	}
	for i, f := range th.Frames[:depth] {
		// The innermost call may not have stored its argument yet.
		if v := f.Args[0]; v.Value != strconv.Itoa(depth-1-i) && (i > 0 || v.State == "known") {
			t.Fatalf("frame %d of %d has %+v", i, depth, v)
		}
	}
}

func TestOnCrashForwardsASignalThatEndsUs(t *testing.T) {
	t.Parallel()
	p := start(t, testkit.Stackweave(t), "dump", "--on-crash", "--", build(t, "gcc", "crowd.c", "-w"), "1")
	_ = p.Process.Signal(syscall.SIGTERM)
	rest, _ := p.output.ReadString(0)
	requireText(t, rest, "signal SIGTERM", " left at crowd.c")
	if _ = p.Wait(); p.ProcessState.ExitCode() != 143 {
		t.Errorf("ended with %v", p.ProcessState)
	}
}

func TestNoRootIsNeededForAChildOrACore(t *testing.T) {
	t.Parallel()
	shop := build(t, "gcc", "shop.c")
	core := testkit.Gcore(t, startAsleep(t, shop).pid)
	directory := must(os.MkdirTemp("", "stackweave-"))
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	testkit.Run(t, "cp", shop, core, testkit.Stackweave(t), directory)
	testkit.Run(t, "chmod", "-R", "a+rX", directory)
	for _, args := range [][]string{{"--on-crash", "./shop", "crash"}, {"--core", filepath.Base(core), "--exe", "shop"}} {
		cmd := testkit.Command(t, filepath.Join(directory, filepath.Base(testkit.Stackweave(t))), append([]string{"dump", "--args"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = directory, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		requireText(t, finish(t, cmd).stdout, `bill (id=7, who=ADDRESS "bo", rate=0.5)`)
	}
}
