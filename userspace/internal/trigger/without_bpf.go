package trigger

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// WithoutBPF returns the perf events that write a sample of their own for each stack, and the CPUs to open them on.
// Each sample is worth Every times Worth.
func (e *Event) WithoutBPF() (attrs []unix.PerfEventAttr, cpus []int, err error) {
	if e.Kind != Sampled {
		return nil, nil, fmt.Errorf("event %q needs BPF", e.Type.Event)
	}
	for _, c := range e.counter.staggered() {
		attr := c.attributes()
		attr.Sample *= e.Every
		attrs = append(attrs, attr)
	}
	cpus, err = onlineCPUs()
	return attrs, cpus, err
}

// Explain says what the kernel means by its refusal of a perf event from WithoutBPF.
func (e *Event) Explain(err error) error { return e.counter.explain(err) }
