package testkit

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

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
