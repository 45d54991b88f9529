package cli

import (
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	// exitGrace is how long a command has to obey a signal before it is sent a stronger one.
	exitGrace   = 5 * time.Second
	exitPolling = 100 * time.Millisecond
)

// target is the command or processes whose end is the end of a recording.
type target struct {
	command *exec.Cmd
	exited  chan struct{}
	// cut is the signal with which we ended the command, or which the terminal sent it along with us.
	cut syscall.Signal
}

func watchTarget(command *exec.Cmd, pids []int) *target {
	t := &target{command: command, exited: make(chan struct{})}
	switch {
	case command != nil:
		go func() {
			_ = command.Wait()
			close(t.exited)
		}()
	case len(pids) > 0:
		go func() {
			var running sync.WaitGroup
			for _, pid := range pids {
				running.Go(func() { awaitExit(pid) })
			}
			running.Wait()
			close(t.exited)
		}()
	}
	return t
}

// awaitExit polls only where the kernel gives no descriptor for the process.
func awaitExit(pid int) {
	if descriptor, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK); err == nil {
		file := os.NewFile(uintptr(descriptor), "process")
		defer func() { _ = file.Close() }()
		if waiter, err := file.SyscallConn(); err == nil && waiter.Read(func(uintptr) bool { return hasExited(pid) }) == nil {
			return
		}
	}
	for !hasExited(pid) {
		time.Sleep(exitPolling)
	}
}

// hasExited looks at the threads too, since a main thread that has ended is a zombie while the others run.
func hasExited(pid int) bool {
	status, err := proc.ReadStatus(pid)
	if err != nil || status.State != 'Z' {
		return proc.Gone(err)
	}
	threads, _ := proc.Threads(pid)
	return len(threads) <= 1
}

// await waits for the end of the recording. It returns the signal that brought it, if one did.
func (t *target) await(duration time.Duration, signals <-chan os.Signal) os.Signal {
	var elapsed <-chan time.Time
	if duration > 0 {
		elapsed = time.After(duration)
	}
	select {
	case received := <-signals:
		return received
	case <-elapsed:
	case <-t.exited:
	}
	return nil
}

// end asks a command that has outlived the recording to end too.
func (t *target) end(received os.Signal) {
	if t.command == nil {
		return
	}
	cut, signalled := received.(syscall.Signal)
	if signalled && cut == syscall.SIGINT && isInForeground() {
		t.cut = cut
		return
	}
	if !signalled || signal.Ignored(cut) {
		cut = syscall.SIGTERM
	}
	if t.command.Process.Signal(cut) == nil || signalled {
		t.cut = cut
	}
}

// status waits for the command and passes on its exit status. To die of the end of the recording is a success.
func (t *target) status(signals <-chan os.Signal) error {
	if t.command == nil {
		return nil
	}
	for stronger := syscall.SIGTERM; ; stronger = syscall.SIGKILL {
		select {
		case <-t.exited:
			return statusOf(t.command.ProcessState.Sys().(syscall.WaitStatus), t.cut)
		case <-signals:
		case <-time.After(exitGrace):
		}
		t.cut = stronger
		_ = t.command.Process.Signal(stronger)
	}
}
