package collector

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

func (c *Collector) addTarget(id int) error {
	status, err := proc.ReadStatus(id)
	if id <= 0 || proc.Gone(err) {
		return fmt.Errorf("no process has the PID %d", id)
	} else if err != nil {
		return err
	}
	c.kernel.AddTarget(status.PID)
	return nil
}

// startHeld starts a command, and calls prepare while it is held between exec and its first instruction.
func startHeld(cmd *exec.Cmd, prepare func(pid int) error) error {
	// The thread that forks is the tracer.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var attributes syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attributes = *cmd.SysProcAttr
	}
	attributes.Ptrace, cmd.SysProcAttr = mayTraceChildren(), &attributes
	if err := cmd.Start(); err != nil {
		return err
	}
	pid, release := cmd.Process.Pid, unix.PtraceDetach
	if !attributes.Ptrace {
		// A signal holds it too, a few instructions late.
		_, release = unix.Kill(pid, unix.SIGSTOP), func(pid int) error { return unix.Kill(pid, unix.SIGCONT) }
	}
	err := awaitExec(pid)
	if err == nil {
		err = prepare(pid)
	}
	if err == nil {
		err = os.NewSyscallError("release the command", release(pid))
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return err
}

// mayTraceChildren is false under a tracer, which may follow forks, and where Yama forbids or restricts all tracing.
func mayTraceChildren() bool {
	status, _ := proc.ReadStatus(os.Getpid())
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	return status.Tracer == 0 && string(scope) != "3\n" && (string(scope) != "2\n" || os.Geteuid() == 0)
}

func awaitExec(pid int) error {
	for {
		err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("wait for the command to start", err)
		}
	}
}

// openCgroup takes a directory, or a path as /proc/PID/cgroup and systemd show it.
func openCgroup(path string) (*os.File, error) {
	cause := errors.New("no such cgroup")
	for _, mount := range []string{"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		directory, err := os.OpenFile(filepath.Join(mount, path), os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			continue
		}
		var system unix.Statfs_t
		if unix.Fstatfs(int(directory.Fd()), &system) == nil && system.Type == unix.CGROUP2_SUPER_MAGIC {
			return directory, nil
		}
		_ = directory.Close()
		cause = errors.New("not in the cgroup v2 hierarchy")
	}
	return nil, fmt.Errorf("open cgroup %s: %w", path, cause)
}
