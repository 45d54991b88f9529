package export

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/stackweave/stackweave/userspace/stack"
)

// What pprof and OTLP spell alike.

// memoryTypes has the names by which pprof, Pyroscope and Parca know the events of memory.
var memoryTypes = map[string]string{
	stack.AllocEvent: "alloc_space", stack.AllocEvent + stack.ObjectsSuffix: "alloc_objects",
	stack.HeapEvent: "inuse_space", stack.HeapEvent + stack.ObjectsSuffix: "inuse_objects",
}

// standardName spells an event as pprof and OTLP do.
func standardName(event string) string { return cmp.Or(memoryTypes[event], event) }

// standardUnit spells a unit as pprof and OTLP do.
func standardUnit(t stack.SampleType) string {
	if t.Unit == "samples" {
		return "count"
	}
	return t.Unit
}

// validText makes a string fit for a protocol buffer, which must be UTF-8.
func validText(text string) string {
	if utf8.ValidString(text) { // many times faster
		return text
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
