package trigger

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// WithoutBPF returns the perf event that writes a sample of its own for each stack, and the CPUs to open it on.
// Each sample is worth Every times Worth.
func (e *Event) WithoutBPF() (attr unix.PerfEventAttr, cpus []int, err error) {
	if e.Kind != Sampled {
		return attr, nil, fmt.Errorf("event %q needs BPF", e.Type.Event)
	}
	attr = e.counter.attributes()
	attr.Sample *= e.Every
	cpus, err = onlineCPUs()
	return attr, cpus, err
}

// Explain says what the kernel means by its refusal of that perf event.
func (e *Event) Explain(err error) error { return e.counter.explain(err) }
