package export

import (
	"cmp"

	"github.com/stackweave/stackweave/userspace/stack"
)

// memoryTypes has the names by which pprof, Pyroscope and Parca know the events of memory.
var memoryTypes = map[string]string{
	stack.AllocEvent: "alloc_space", stack.AllocEvent + stack.ObjectsSuffix: "alloc_objects",
	stack.HeapEvent: "inuse_space", stack.HeapEvent + stack.ObjectsSuffix: "inuse_objects",
}

// standardName spells an event as pprof and OTLP do.
func standardName(event string) string { return cmp.Or(memoryTypes[event], event) }
