package pclntab

import "bytes"

// Step says how to get from a frame to its caller.
type Step uint8

// The steps. Unless one says otherwise, the return address is at CFA-8. enum go_step has the same numbers.
const (
	// BySP has the CFA at rsp + Offset.
	BySP Step = iota
	// ByBP has the CFA at rbp + Offset.
	ByBP
	// First is the first frame of a goroutine or of the scheduler's stack.
	First
	// Signal has rsp pointing at a ucontext.
	Signal
	// Injected is BySP in a function whose call a signal handler faked, so that the caller's address is exact.
	Injected
	// Morestack resumes at the sp and pc that m.curg saved. Offset is that of curg in m.
	Morestack
	// Systemstack, before Go 1.21, has the return address at the sp that m.curg saved. Offset is that of curg in m.
	Systemstack
	// Cgocall has a depth at rsp + Offset, and a g after it. The frame, which holds only the return address and any
	// saved rbp, is at that depth in the g's stack, which a callback may have moved. With no g, the depth is an address.
	Cgocall
)

// Span is a range of addresses that step to their caller alike.
type Span struct {
	Start, End uint64
	Step       Step
	Offset     int32
	// SavesRBP says that the caller's rbp is at CFA-16.
	SavesRBP bool
	// HostSave, unless zero, is the offset from the CFA of a C caller's rbx, which r12 to r15 follow.
	HostSave int32
}

const (
	wordSize = 8
	// crosscall2 saves six registers, and then opens room for three arguments.
	hostSaveSize, callbackArguments = 6 * wordSize, 3 * wordSize
)

// AppendSpans appends f's spans in order of address. Code whose caller cannot be told has none.
func (t *Table) AppendSpans(spans []Span, f Function) []Span {
	t.lock()
	defer t.mutex.Unlock()
	name := t.runtimeName(&f)
	switch {
	case isSignalReturn(name):
		return append(spans, Span{Start: f.Start, End: f.End, Step: Signal})
	case f.flags&flagTopFrame != 0 && name != "runtime.sigtramp", name == "_rt0_amd64", name == "_rt0_amd64_linux":
		return append(spans, Span{Start: f.Start, End: f.End, Step: First})
	}
	first := len(spans)
	spans = t.appendPlainSpans(spans, &f, name)
	if f.flags&flagWritesSP != 0 {
		spans = append(spans[:first], t.followSwitches(spans[first:], &f, name)...)
	}
	if len(spans) == first || f.flags&flagAssembly == 0 {
		return spans
	}
	// A handler returns to the first byte of the trampoline, and a return address is looked up one byte before.
	if next, ok := t.function(f.index + 1); ok && isSignalReturn(t.runtimeName(&next)) {
		last := &spans[len(spans)-1]
		if last.End = min(last.End, f.End-1); last.Start == last.End {
			spans = spans[:len(spans)-1]
		}
		spans = append(spans, Span{Start: f.End - 1, End: f.End, Step: Signal})
	}
	return spans
}

// runtimeName returns the name of a function that may be special, or "". Ids are renumbered by each Go release.
func (t *Table) runtimeName(f *Function) string {
	// Any number of functions can share one long name, so no more is read than a special one takes.
	var buffer [48]byte
	if f.flags == 0 && f.id == 0 || uint64(f.name) >= t.names.size || !t.reader.read(buffer[:], t.names.start+uint64(f.name)) {
		return ""
	}
	name, _, _ := bytes.Cut(buffer[:], []byte{0})
	return string(name)
}

func isSignalReturn(name string) bool {
	return name == "runtime.sigreturn__sigaction" || name == "runtime.sigreturn"
}

func (t *Table) appendPlainSpans(spans []Span, f *Function, name string) []Span {
	step := BySP
	if name == "runtime.asyncPreempt" || name == "runtime.sigpanic" || name == "runtime.sigpanic0" {
		step = Injected
	}
	for r := range t.runs(f, f.spTable) {
		if offset := r.value + wordSize; offset >= wordSize {
			span := Span{Start: r.start, End: r.end, Step: step, Offset: offset, SavesRBP: r.value >= wordSize}
			if name == "crosscall2" && r.value >= hostSaveSize+callbackArguments {
				span.HostSave = callbackArguments - offset
			}
			spans = append(spans, span)
		}
	}
	return spans
}
