package cli

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// What record and dump share to run the user's command.

// userCommand returns the command that follows "--". It shares our standard streams.
func userCommand(args []string) *exec.Cmd {
	command := exec.Command(args[0], args[1:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if errors.Is(command.Err, exec.ErrDot) {
		command.Err = nil // the user's own PATH says so, as it would to a shell
	}
	return command
}

// isInForeground reports whether the keys of the terminal signal our process group, and so the command too.
func isInForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = terminal.Close() }()
	group, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// forwardSignals passes on the signals that the terminal has not sent to the command as well. SIGPIPE is only ours.
func forwardSignals(signals <-chan os.Signal, command *os.Process) {
	for received := range signals {
		typed := (received == syscall.SIGINT || received == syscall.SIGQUIT) && isInForeground()
		if !typed && received != syscall.SIGPIPE {
			_ = command.Signal(received)
		}
	}
}

// statusOf returns the command's status as a shell would give it. To die of the expected signal is a success.
func statusOf(status syscall.WaitStatus, expected syscall.Signal) error {
	const signalStatus = 128
	switch {
	case status.Signaled() && status.Signal() != expected:
		return exitStatus(signalStatus + int(status.Signal()))
	case status.ExitStatus() > 0:
		return exitStatus(status.ExitStatus())
	}
	return nil
}
