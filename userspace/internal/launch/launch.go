// Package launch starts a command and holds it between its exec and its first instruction. If we die at any moment of
// that, the command runs as it would have without us.
package launch

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// Held starts a command, calls prepare while it is held, and lets it go untraced. On an error nothing is left running.
func Held(cmd *exec.Cmd, prepare func(pid int) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return start(cmd, func(pid int, seized bool) error {
		if err := prepare(pid); err != nil {
			return err
		}
		if seized {
			return os.NewSyscallError("release the command", unix.PtraceDetach(pid))
		}
		return os.NewSyscallError("release the command", unix.Kill(pid, unix.SIGCONT))
	})
}

// Seized starts a command as the tracee of the calling thread, which must be locked, with these options of ptrace.
// On an error nothing is left running.
func Seized(cmd *exec.Cmd, options int) error {
	return start(cmd, func(pid int, seized bool) error {
		if seized {
			return errors.Join(ptrace(unix.PTRACE_SETOPTIONS, pid, options), ptrace(unix.PTRACE_CONT, pid, 0))
		}
		return errors.Join(ptrace(unix.PTRACE_SEIZE, pid, options), unix.Kill(pid, unix.SIGCONT))
	})
}

// start calls release once the command is held: in a stop of ptrace's if it is seized, and otherwise by SIGSTOP.
func start(cmd *exec.Cmd, release func(pid int, seized bool) error) error {
	if cmd.Process != nil {
		return cmd.Start() // for its refusal
	}
	hold, seized := startStopped, gateServes(cmd)
	if seized {
		hold = startThroughGate
	}
	err := hold(cmd)
	if err == nil {
		err = release(cmd.Process.Pid, seized)
	}
	if err != nil {
		discard(cmd)
	}
	return err
}

func discard(cmd *exec.Cmd) {
	if cmd.Process != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// startStopped is for where the gate does not serve. Our death continues the command, unless it comes in the instant
// in which the command has the SIGTRAP of its exec and we have not yet taken it away.
func startStopped(cmd *exec.Cmd) error {
	var attributes syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attributes = *cmd.SysProcAttr
	}
	if attributes.Pdeathsig == 0 {
		attributes.Pdeathsig = syscall.SIGCONT
	}
	attributes.Ptrace, cmd.SysProcAttr = mayTraceChildren(), &attributes
	if err := cmd.Start(); err != nil {
		return err
	}
	pid := cmd.Process.Pid
	if !attributes.Ptrace {
		_ = unix.Kill(pid, unix.SIGSTOP) // a few instructions late
	} else if _, err := await(pid); err != nil {
		return err
	} else if err := ptrace(unix.PTRACE_DETACH, pid, int(unix.SIGSTOP)); err != nil {
		return err
	}
	_, err := await(pid)
	return err
}

// mayTraceChildren is false under a tracer, which may follow forks, and where Yama forbids or restricts all tracing.
func mayTraceChildren() bool {
	status, _ := proc.ReadStatus(os.Getpid())
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	return status.Tracer == 0 && string(scope) != "3\n" && (string(scope) != "2\n" || os.Geteuid() == 0)
}
