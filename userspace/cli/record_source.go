package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/internal/perfcopy"
	"github.com/stackweave/stackweave/userspace/stack"
)

// sampleSource is a recording in progress.
type sampleSource interface {
	Stop() error
	Flush() *stack.Profile
	Stats() collector.Stats
	Close() error
}

// startSource records with BPF, or where that cannot be had, records a command through perf's copies of the stack.
func startSource(options collector.Options) (sampleSource, error) {
	full, err := collector.Start(options)
	if err == nil {
		return full, nil
	}
	denied := errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.ENOSYS)
	if !denied || isOfCommand(err) || options.Command == nil || options.Command.Process != nil {
		return nil, err
	}
	limited, limitedErr := perfcopy.Start(options)
	switch {
	case limitedErr == nil:
		return limited, nil
	case isOfCommand(limitedErr):
		return nil, limitedErr
	}
	return nil, fmt.Errorf("%w\nrecord without BPF: %w", err, limitedErr)
}

// isOfCommand reports whether it is the command that could not be run.
func isOfCommand(err error) bool {
	failed, ok := errors.AsType[*os.PathError](err)
	return ok && failed.Op == "fork/exec"
}
