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
	if options.Command == nil || options.Command.Process != nil || !isDenial(err) {
		return nil, err
	}
	limited, limitedErr := perfcopy.Start(options)
	if limitedErr != nil {
		return nil, fmt.Errorf("%w\nrecord without BPF: %w", err, limitedErr)
	}
	return limited, nil
}

// isDenial tells a refusal of BPF from one to run the command.
func isDenial(err error) bool {
	if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Op == "fork/exec" {
		return false
	}
	return errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.ENOSYS)
}
