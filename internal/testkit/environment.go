package testkit

import (
	"os"
	"syscall"
)

// Every test starts from these settings, which keep it and its programs from the user's servers and store of cores.
// A test that needs a server or a core sets its own.
func init() {
	_ = os.Unsetenv("DEBUGINFOD_URLS")
	// A limit of 0 does not stop the kernel from piping a core to a program such as systemd-coredump. One of 1 byte does.
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_CORE, &limit) == nil {
		limit.Cur = min(1, limit.Max)
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &limit)
	}
}
