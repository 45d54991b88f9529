package testkit

import (
	"bytes"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const confinedVariable = "STACKWEAVE_TEST_CONFINED"

// Confined reports whether the test runs in PID and mount namespaces of its own. If not, it runs the test again in
// such namespaces and returns false, and the caller returns. Whatever the test starts or mounts ends with it.
func Confined(t *testing.T) bool {
	t.Helper()
	if os.Getenv(confinedVariable) != "" {
		return true
	}
	NeedRoot(t)
	var pattern []string
	for part := range strings.SplitSeq(t.Name(), "/") {
		pattern = append(pattern, "^"+regexp.QuoteMeta(part)+"$")
	}
	cmd := Command(t, "unshare", "-pf", "--mount-proc", "--kill-child",
		os.Args[0], "-test.v", "-test.run", strings.Join(pattern, "/"))
	cmd.Env = append(os.Environ(), confinedVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(output, []byte("--- SKIP: "+t.Name()+" ")) {
		t.SkipNow()
	}
	return false
}

// ConfinedWithLoopback is Confined with a network that has only loopback, for a server that cannot be told where
// to listen.
func ConfinedWithLoopback(t *testing.T) bool {
	t.Helper()
	if os.Getenv(confinedVariable) == "" {
		NeedRoot(t)
		// The second run inherits this thread's network. The thread stays locked, and so ends with the test.
		runtime.LockOSThread()
		if err := enterLoopbackNetwork(); err != nil {
			t.Fatal(err)
		}
	}
	return Confined(t)
}

func enterLoopbackNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// OwnCgroup mounts the v2 cgroup that a Confined test runs in, and returns its directory. It does that from a new cgroup
// namespace, since a mount from the first would reset the options of the machine's hierarchy, such as nsdelegate.
func OwnCgroup(t *testing.T) string {
	t.Helper()
	directory := t.TempDir()
	Run(t, "unshare", "--cgroup", "mount", "-t", "cgroup2", "none", directory)
	t.Cleanup(func() { _ = unix.Unmount(directory, unix.MNT_DETACH) })
	return directory
}
