package inspect

import (
	"syscall"

	"github.com/stackweave/stackweave/userspace/internal/capture"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

// causes holds the meanings of si_code, from 1 on.
var causes = map[syscall.Signal][]string{
	syscall.SIGSEGV: {"address not mapped", "access not permitted", "out of bounds", "refused by a protection key"},
	syscall.SIGBUS:  {"misaligned address", "nothing behind the address", "hardware error", "memory error"},
	syscall.SIGILL:  {"illegal opcode", "illegal operand"},
	syscall.SIGSYS:  {"system call refused by seccomp"},
	syscall.SIGFPE: {"integer division by zero", "integer overflow", "floating-point division by zero",
		"floating-point overflow", "floating-point underflow", "inexact result", "invalid operation"},
}

func newSignal(raw capture.Signal) *Signal {
	signal := &Signal{Number: raw.Number, Thread: raw.Thread, Fault: raw.IsFault(), Address: raw.Address, Sender: raw.Sender}
	if known := causes[raw.Number]; raw.Code > 0 && raw.Code <= len(known) {
		signal.Cause = known[raw.Code-1]
	} else if raw.Code > 0 && !signal.Fault && (raw.Number == syscall.SIGSEGV || raw.Number == syscall.SIGBUS) {
		signal.Cause = "protection fault, for which the processor gives no address"
	}
	return signal
}

func (s *space) setSignal(raw capture.Signal) {
	signal := newSignal(raw)
	s.process.Signal = signal
	for _, t := range s.process.Threads {
		if t.ID == signal.Thread && signal.Fault && signal.Number == syscall.SIGSEGV && len(t.Frames) > 0 {
			signal.StackOverflow = s.overflows(&t.Frames[0], signal.Address)
		}
	}
}

// overflows recognises a fault in a frame or its red zone, where that is not memory that can be written to.
func (s *space) overflows(top *stack.Frame, address uint64) bool {
	m := proc.Find(s.mappings, address)
	return address+redZone >= top.SP && address < max(top.CFA, top.SP+wordSize) && (m == nil || !m.Writable)
}
