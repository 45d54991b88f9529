package trigger

import (
	"errors"
	"fmt"
	"io"

	"github.com/cilium/ebpf"
)

// Target says for whom a program is attached. The program must still filter what it sees.
type Target struct {
	// Index is given to the program as the low byte of its attach cookie.
	Index uint8
	// Processes lists the recorded processes. User probes are planted in them and in what they start later.
	// It is called again from time to time, from another goroutine. Nil stands for all that our PID namespace sees.
	Processes func() []int
	// Prepare is given a path to each file in which a user probe is about to be planted.
	Prepare func(path string)
	// Note is told what is missing from the recording, from another goroutine too.
	Note func(string)
}

// Attach runs a program of the event's kind on each hit, until the result is closed. For Wall it attaches the clock.
func (e *Event) Attach(program *ebpf.Program, target Target) (attached io.Closer, err error) {
	switch e.Kind {
	case Sampled, Wall:
		attached, err = attachCounter(&e.counter, program, uint64(target.Index))
	case Tracepoint:
		attached, err = e.attachTracepoints(program, target)
	case UserProbe:
		attached, err = e.attachUserProbe(program, target)
	case KernelProbe:
		attached, err = e.attachKernelProbe(program, target)
	default:
		err = errors.New("it has no hook to attach to")
	}
	if err != nil {
		return nil, fmt.Errorf("event %q: %w", e.Type.Event, err)
	}
	return attached, nil
}
