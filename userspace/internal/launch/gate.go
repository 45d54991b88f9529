package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Go can start a tracee only by PTRACE_TRACEME, whose exec raises a real SIGTRAP that kills it if its tracer is gone.
// PTRACE_SEIZE raises none, but needs a process that waits before its exec, and Go runs no code of ours after a fork.
// So the child first becomes the gate: a program of a few instructions, in a memfd, that waits until it is sent on or
// we are dead, and then executes the command with its own arguments, environment, descriptors and signal actions.

// gateDescriptor is above the descriptors that the child rearranges before its exec.
const gateDescriptor = 512

// gateServes reports whether a command can go through the gate. Executing a memfd or tracing may be forbidden, so it
// tries with a path that fails in a way of its own.
func gateServes(cmd *exec.Cmd) bool {
	// The gate must be found in /proc, be ours to seize, and know us as its parent.
	if a := cmd.SysProcAttr; a != nil && (a.Chroot != "" || a.Credential != nil || a.Cloneflags != 0 || a.Ptrace) {
		return false
	}
	if cmd.Path == "" || strings.Contains(cmd.Path, "\x00") {
		return false // for exec.Cmd to refuse
	}
	trial := &exec.Cmd{Path: "/dev/null/none"}
	defer discard(trial)
	return errors.Is(startThroughGate(trial), unix.ENOTDIR)
}

// startThroughGate leaves the command seized, and stopped at its exec.
func startThroughGate(cmd *exec.Cmd) error {
	if err := startGate(cmd); err != nil {
		return err
	}
	pid := cmd.Process.Pid
	if err := errors.Join(ptrace(unix.PTRACE_SEIZE, pid, 0), ptrace(unix.PTRACE_INTERRUPT, pid, 0)); err != nil {
		return err
	}
	for opened := false; ; opened = true {
		c, err := await(pid)
		switch {
		case err != nil:
			return err
		case c.reason == childExited:
			return &os.PathError{Op: "fork/exec", Path: cmd.Path, Err: syscall.Errno(c.status)}
		case c.reason != childTrapped:
			return fmt.Errorf("start %s: %v", cmd.Path, syscall.Signal(c.status))
		case c.status>>8 == unix.PTRACE_EVENT_EXEC:
			return nil
		case !opened:
			// Only now is the gate's own exec over, so that the next one is the command's.
			err = errors.Join(ptrace(unix.PTRACE_SETOPTIONS, pid, unix.PTRACE_O_TRACEEXEC), openGate(pid))
		}
		if err := errors.Join(err, resume(pid, c)); err != nil {
			return err
		}
	}
}

// resume lets a stopped tracee do what it would have done untraced.
func resume(pid int, c change) error {
	switch event, signal := c.status>>8, unix.Signal(c.status&0xff); {
	case event == 0:
		return ptrace(unix.PTRACE_CONT, pid, int(signal))
	case signal != unix.SIGTRAP:
		return ptrace(unix.PTRACE_LISTEN, pid, 0) // stopped by job control
	}
	return ptrace(unix.PTRACE_CONT, pid, 0)
}

// startGate starts the gate in the command's place.
func startGate(cmd *exec.Cmd) error {
	memory, err := unix.MemfdCreate("stackweave-gate", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	defer func() { _ = unix.Close(memory) }()
	gate, err := unix.FcntlInt(uintptr(memory), unix.F_DUPFD_CLOEXEC, gateDescriptor)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	file := os.NewFile(uintptr(gate), "the gate")
	defer func() { _ = file.Close() }()
	if _, err := file.Write(gateProgram(os.Getpid(), cmd.Path)); err != nil {
		return err
	}
	path, args := cmd.Path, cmd.Args
	if len(args) == 0 {
		cmd.Args = []string{path}
	}
	cmd.Path = "/proc/self/fd/" + strconv.Itoa(gate)
	err = cmd.Start()
	if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Path == cmd.Path {
		failed.Path = path
	}
	cmd.Path, cmd.Args = path, args
	return err
}
