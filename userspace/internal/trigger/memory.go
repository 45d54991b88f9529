package trigger

import (
	"cmp"
	"fmt"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// defaultInterval is the bytes that are allocated, on average, for each sample.
	defaultInterval = 128 << 10
	longestInterval = 1 << 30
)

// withObjects puts after each event of memory the one that counts its objects.
func withObjects(events []*Event) (all []*Event) {
	for _, e := range events {
		if all = append(all, e); e.Kind == Alloc || e.Kind == Heap {
			objects := stack.SampleType{Event: e.Type.Event + stack.ObjectsSuffix, Gauge: e.Type.Gauge}
			all = append(all, &Event{Kind: Objects, Type: objects})
		}
	}
	return all
}

// IsMemory reports whether the event is alloc or heap, or their objects.
func (e *Event) IsMemory() bool { return e.Kind == Alloc || e.Kind == Heap || e.Kind == Objects }

func (e *Event) setInterval(bytes uint64) error {
	if bytes > longestInterval {
		return fmt.Errorf("%d bytes between samples are more than the limit of %d", bytes, longestInterval)
	}
	e.Type.Unit, e.Interval = "bytes", cmp.Or(bytes, defaultInterval)
	return nil
}
