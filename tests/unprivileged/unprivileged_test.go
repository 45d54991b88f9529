// Package unprivileged_test records as a user who may open perf events but may not load BPF.
package unprivileged_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const nobody = 65534

// home is a directory of nobody's, with a copy of the command.
type home string

func newHome(t *testing.T) home {
	t.Helper()
	setting, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	if level, err := strconv.Atoi(strings.TrimSpace(string(setting))); err != nil || level > 2 {
		// Debian's default, which a test must not change.
		testkit.Skip(t, "kernel.perf_event_paranoid forbids perf events to users")
	}
	directory := t.TempDir()
	for _, path := range []string{filepath.Dir(directory), directory} {
		if err := os.Chmod(path, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if os.Geteuid() == 0 {
		testkit.Run(t, "chown", strconv.Itoa(nobody), directory)
	}
	testkit.Run(t, "cp", testkit.Stackweave(t), filepath.Join(directory, "stackweave"))
	return home(directory)
}

func (h home) path(name string) string { return filepath.Join(string(h), name) }

// record returns the exit status and what was printed.
func (h home) record(t *testing.T, args ...string) (int, string) {
	t.Helper()
	var output bytes.Buffer
	cmd := testkit.Command(t, h.path("stackweave"), append([]string{"record", "-o", "out.folded"}, args...)...)
	cmd.Dir, cmd.Stderr, cmd.Env = string(h), &output, []string{"PATH=/usr/bin:/bin"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	t.Log(&output)
	return cmd.ProcessState.ExitCode(), output.String()
}

func TestThreadsChildrenAndExec(t *testing.T) {
	h := newHome(t)
	testkit.Run(t, "gcc", "-O2", "-no-pie", "-pthread", "testdata/chain.c", "-o", h.path("chain"))
	status, summary := h.record(t, "-F", "499", "--", "./chain")
	if status != 7 || !strings.Contains(summary, "without BPF") || !strings.Contains(summary, "Missing: ") {
		t.Fatalf("status %d, and the summary must say what is missing", status)
	}
	profile := testkit.ReadFolded(t, h.path("out.folded"))
	if want := int64(499 * 3 / 4); profile.Total() < want*3/4 {
		t.Errorf("%d samples, where the CPU time implies %d", profile.Total(), want)
	}
	profile.RequireShare(t, 0.95, `;(in_thread|in_child|beyond_the_copy);burn`)
	profile.Matching(`in_thread`).RequireShare(t, 0.97, `^chain;[^;\[]+;[^;]+;in_thread;burn`)
	profile.Matching(`in_child`).RequireShare(t, 0.97, `^chain;_start;[^;]+;[^;]+;main;in_child;burn`)
	profile.Matching(`beyond_the_copy`).RequireShare(t, 0.97, `^chain;\[incomplete: stack copy ended\];beyond_the_copy;burn`)
}

func TestShortProcesses(t *testing.T) {
	h := newHome(t)
	testkit.Run(t, "cp", "testdata/chain.c", h.path("chain.c"))
	if status, _ := h.record(t, "-F", "499", "--", "sh", "-c", "for i in $(seq 12); do gcc -O2 -c chain.c; done"); status != 0 {
		t.Fatalf("status %d", status)
	}
	profile := testkit.ReadFolded(t, h.path("out.folded"))
	profile.RequireComplete(t, 0.95)
	profile.RequireShare(t, 0.5, `^cc1;`)
}

func TestRefusals(t *testing.T) {
	h := newHome(t)
	for want, args := range map[string][]string{
		"sudo":                              {"-d", "1s", "-p", strconv.Itoa(os.Getpid())},
		"stackweave: fork/exec /etc/passwd": {"--", "/etc/passwd"},
		"needs BPF":                         {"-e", "off-cpu", "--", "touch", "ran"},
		"trace needs":                       {"--trace", "--", "touch", "ran"},
	} {
		if status, message := h.record(t, args...); status == 0 || !strings.Contains(message, want) {
			t.Errorf("%s: status %d, and the message lacks %q", args, status, want)
		}
	}
	if _, err := os.Stat(h.path("ran")); err == nil {
		t.Error("the command ran although it could not be recorded")
	}
}

// Go's runtime does these on another stack than the goroutine's, which is not in the copy.
func TestGoBeyondTheCopy(t *testing.T) {
	h := newHome(t)
	testkit.Run(t, "cp", testkit.BuildGo(t, "go", "pure", "-ldflags=-s -w", "../golang/testdata/pure/main.go"), h.path("pure"))
	h.record(t, "-F", "999", "--", "./pure", "plain", "clock", "callers")
	// A signal's handler has a third stack, from which this mode finds no way back.
	profile := testkit.ReadFolded(t, h.path("out.folded")).Without(`runtime.sigtramp`)
	const inMain = `^pure;runtime.goexit;runtime.main;main.main;`
	profile.Matching(`main.burn`).RequireShare(t, 0.97, inMain+`main.outer;main.inlined;main.burn`)
	profile.Matching(`time.now;`).RequireShare(t, 0.97, inMain+`main.clock;time.Now;(time.runtimeNow;)?time.now;`)
	profile.Matching(`runtime.callers.func1`).RequireShare(t, 0.97, inMain+`main.callers;runtime.Callers;runtime.callers;runtime.systemstack;`)
}

func TestFramePointersBeyondTheCopy(t *testing.T) {
	h := newHome(t)
	testkit.Run(t, "gcc", "-O2", "-fno-omit-frame-pointer", "-pthread", "testdata/chain.c", "-o", h.path("chain"))
	h.record(t, "-F", "499", "--", "./chain", "again")
	// The walk goes on to the C library, and further only if that keeps frame pointers too.
	const root = `^chain;(\[incomplete: stack copy ended\]|_start;[^;]+);[^;]+;`
	testkit.ReadFolded(t, h.path("out.folded")).Matching(`burn$`).RequireShare(t, 0.97, root+`main;beyond_the_copy;burn`)
}

func TestJITInItsOwnNamespaces(t *testing.T) {
	h := newHome(t)
	testkit.Run(t, "gcc", "-O2", "../jit/testdata/emit.c", "-o", h.path("emit"))
	status, summary := h.record(t, "-F", "499", "--", "unshare", "-rpfm", "sh", "-c", "mount -t tmpfs none /tmp && exec ./emit memfd")
	if status != 0 && strings.Contains(summary, "unshare: ") {
		testkit.Skip(t, "users may not make namespaces here")
	}
	profile := testkit.ReadFolded(t, h.path("out.folded")).Matching(`^emit;`).Without(`_\[k\]$`)
	profile.RequireShare(t, 0.97, `^emit;_start;[^;]+;[^;]+;main;enter;jit outer;jit inner(;called_back)?$`)
}

// Root may still see the kernel's frames.
func TestRootUnderSeccomp(t *testing.T) {
	testkit.NeedRoot(t)
	nobpf, output := testkit.Build(t, "nobpf", "gcc", "testdata/nobpf.c"), filepath.Join(t.TempDir(), "out.folded")
	for _, errno := range []syscall.Errno{syscall.EPERM, syscall.ENOSYS} {
		_, summary := testkit.Run(t, nobpf, strconv.Itoa(int(errno)), testkit.Stackweave(t), "record", "-F", "999", "-o", output, "--",
			"dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100")
		if !strings.Contains(summary, "without BPF") || strings.Contains(summary, "in the kernel") {
			t.Errorf("%v: %s", errno, summary)
		}
		testkit.ReadFolded(t, output).Matching(`vfs_read`).RequireShare(t, 0.97, `^dd;[^;\[]+;__libc_start_main;.*read;entry_SYSCALL[^;]*_\[k\];`)
	}
}
