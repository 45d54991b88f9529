package launch

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The reasons for which waitid reports a child.
const (
	childExited  = 1
	childTrapped = 4
)

// change is a siginfo_t as waitid fills it.
type change struct {
	_      [2]int32
	reason int32
	_      [3]int32
	// status is the exit status, or else a signal with ptrace's event in the byte above it.
	status int32
	_      [25]int32
}

// await waits until a child stops or ends. It collects nothing: the end is for exec.Cmd, and a signal that the child
// stopped for stays with the kernel, which delivers it if we die.
func await(pid int) (c change, err error) {
	for {
		err = unix.Waitid(unix.P_PID, pid, (*unix.Siginfo)(unsafe.Pointer(&c)), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if err != unix.EINTR {
			return c, os.NewSyscallError("wait for the command to start", err)
		}
	}
}

func ptrace(request, pid, data int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, uintptr(data), 0, 0); errno != 0 {
		return os.NewSyscallError("ptrace", errno)
	}
	return nil
}
