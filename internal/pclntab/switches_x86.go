package pclntab

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/x86"
)

// switcher follows the instructions of a function that sets rsp itself, where the table of frame sizes is wrong.
type switcher struct {
	name       string
	curgOffset int32
	lastStore  int32 // the offset from rsp of the latest store before a call
	framed     bool  // the prologue has pointed rbp at the frame
	reloaded   bool  // rbp has been overwritten since
	switched   bool  // rsp is not where the table says
	called     bool  // a call has been reached since the switch
}

// followSwitches returns what becomes of the plain spans of a function that sets rsp.
func (t *Table) followSwitches(plain []Span, f *Function, name string) (spans []Span) {
	s := switcher{name: name}
	if name == "runtime.morestack" || name == "runtime.systemstack" {
		s.curgOffset = t.curgOffset(f)
	}
	code := t.code(f)
	for _, within := range plain {
		for at := within.Start; at < within.End; {
			instruction, ok := x86.Decode(code[min(at-f.Start, uint64(len(code))):])
			end := min(at+uint64(instruction.Len), within.End)
			if !ok {
				instruction, end = x86asm.Inst{}, within.End
			}
			s.called = s.called || s.switched && instruction.Op == x86asm.CALL
			if span, ok := s.span(within); ok {
				spans = extend(spans, span, at, end)
			}
			s.execute(&instruction, within)
			at = end
		}
	}
	return spans
}

// extend appends a span over the range, or widens the last one if they are alike.
func extend(spans []Span, span Span, start, end uint64) []Span {
	if n := len(spans); n > 0 {
		if span.Start, span.End = spans[n-1].Start, start; span == spans[n-1] {
			spans[n-1].End = end
			return spans
		}
	}
	span.Start, span.End = start, end
	return append(spans, span)
}

// span returns the step that holds before the next instruction.
func (s *switcher) span(plain Span) (Span, bool) {
	byBP := Span{Step: ByBP, Offset: 2 * wordSize, SavesRBP: true}
	framed := s.framed && !s.reloaded && plain.SavesRBP
	switch s.name {
	case "runtime.mcall", "gogo", "runtime.clone", "runtime.switchToCrashStack0":
		// What was left behind may be running on another thread by now.
		if s.switched {
			return Span{Step: First}, true
		}
		return plain, true
	case "runtime.asmcgocall":
		if s.called {
			return Span{Step: Cgocall, Offset: s.lastStore, SavesRBP: plain.SavesRBP}, true
		}
		framed = framed && s.switched
	case "runtime.morestack":
		if s.switched {
			return Span{Step: Morestack, Offset: s.curgOffset}, s.curgOffset != 0
		}
	case "runtime.systemstack":
		if s.switched && !s.framed {
			return Span{Step: Systemstack, Offset: s.curgOffset}, s.curgOffset != 0
		}
	}
	if framed {
		return byBP, true
	}
	return plain, !s.switched
}

func (s *switcher) execute(instruction *x86asm.Inst, plain Span) {
	target, source := instruction.Args[0], instruction.Args[1]
	memory, _ := source.(x86asm.Mem)
	if slot, ok := target.(x86asm.Mem); ok && slot.Base == x86asm.RSP && !s.called {
		s.lastStore = int32(slot.Disp)
	}
	switch op := instruction.Op; {
	case op == x86asm.RET:
		s.switched, s.called, s.reloaded = false, false, false
	case op == x86asm.PUSH || op == x86asm.CMP || op == x86asm.TEST:
	case target == x86asm.RBP && !s.framed:
		s.framed = op == x86asm.MOV && source == x86asm.RSP && plain.Offset == 2*wordSize ||
			op == x86asm.LEA && memory.Base == x86asm.RSP && memory.Disp == int64(plain.Offset)-2*wordSize
	case target == x86asm.RBP:
		s.reloaded = true
	case target == x86asm.RSP && op == x86asm.AND:
		s.switched = true
	case target == x86asm.RSP && op == x86asm.MOV:
		// The first move leaves the stack, and the next comes back.
		s.switched, s.called = !s.switched, false
	}
}

// curgOffset reads the offset of curg in m, which changes between releases, off an instruction of systemstack.
// That function is f or lies shortly before it.
func (t *Table) curgOffset(f *Function) int32 {
	const (
		compareRAXWithFieldOfRBX = "\x48\x3b\x83"
		farthest                 = 8
	)
	for index := f.index; index > f.index-farthest; index-- {
		if candidate, ok := t.function(index); ok && t.runtimeName(&candidate) == "runtime.systemstack" {
			if _, rest, _ := bytes.Cut(t.code(&candidate), []byte(compareRAXWithFieldOfRBX)); len(rest) >= 4 {
				return int32(binary.LittleEndian.Uint32(rest))
			}
		}
	}
	return 0
}

// CurgOffset returns where the runtime's m has the goroutine that it runs, or zero.
func (t *Table) CurgOffset() int32 {
	f, ok := t.Named("runtime.systemstack")
	if !ok {
		return 0
	}
	t.lock()
	defer t.mutex.Unlock()
	return t.curgOffset(&f)
}
