package unwind

import (
	"math/bits"

	"github.com/stackweave/stackweave/userspace/stack"
)

const registerCount = stack.RIP + 1

// registerSet has one bit for each register.
type registerSet uint32

// calleeSaved are the registers that a call preserves.
const calleeSaved registerSet = 1<<stack.RBX | 1<<stack.RBP | 1<<stack.R12 | 1<<stack.R13 | 1<<stack.R14 | 1<<stack.R15

func (s registerSet) has(r stack.Register) bool { return s&(1<<r) != 0 }

// origin is a stack.Origin in one word: an address, or the complement of a register's number.
type origin uint64

const computed origin = 0

func (o origin) expand() stack.Origin {
	if ^o < origin(registerCount) {
		return stack.Origin{InRegister: true, Register: stack.Register(^o)}
	}
	return stack.Origin{Address: uint64(o)}
}

// state is the registers of one frame.
type state struct {
	values  [registerCount]uint64
	origins [registerCount]origin
	// held are the registers that a rule may use, and known are those of them that are certain. Hand-written code
	// keeps its CFA in a scratch register across a call to a helper that it knows to leave the register alone.
	held, known registerSet
	// notCopied are the registers that were saved outside the copy of the stack.
	notCopied registerSet
	// exact says that the instruction pointer is not a return address.
	exact bool
}

func (s *state) load(registers *stack.Registers) {
	for r := range registerCount {
		if value, ok := registers.Get(r); ok {
			s.set(r, value, ^origin(r))
		}
	}
}

func (s *state) set(r stack.Register, value uint64, from origin) {
	s.values[r], s.origins[r] = value, from
	s.held |= 1 << r
	s.known |= 1 << r
	s.notCopied &^= 1 << r
}

func (s *state) forget(registers registerSet) {
	s.held &^= registers
	s.known &^= registers
}

// get returns a register, or the reason why a walk that needs it must end.
func (s *state) get(r stack.Register) (uint64, stack.Reason) {
	switch {
	case r >= registerCount:
		return 0, stack.BadUnwindInfo
	case s.held.has(r):
		return s.values[r], ""
	case s.notCopied.has(r):
		return 0, stack.StackCopyEnded
	}
	return 0, stack.NoUnwindInfo
}

func (s *state) pc() uint64 { return s.values[stack.RIP] }
func (s *state) sp() uint64 { return s.values[stack.RSP] }

// site is the address to look up: a return address can lie past the end of its function.
func (s *state) site() uint64 {
	if s.exact {
		return s.pc()
	}
	return s.pc() - 1
}

func (s *state) describe(frame *stack.Frame) {
	frame.PC, frame.PCFrom = s.pc(), s.origins[stack.RIP].expand()
	frame.SP, frame.SPFrom = s.sp(), s.origins[stack.RSP].expand()
	frame.Exact = s.exact
	if s.known.has(stack.RBP) {
		frame.FP, frame.FPFrom = s.values[stack.RBP], s.origins[stack.RBP].expand()
	}
	for rest := uint32(s.known); rest != 0; rest &= rest - 1 {
		r := stack.Register(bits.TrailingZeros32(rest))
		frame.Registers.Set(r, s.values[r])
	}
}

// marksFirstFrame recognises a stack that was set up by hand, with a zero return address and a zero rbp on an
// aligned stack. Any one of these alone is as likely to come from wrong CFI.
func (w *walk) marksFirstFrame() bool {
	c := w.caller
	return c.pc() == 0 && !c.exact && c.sp()%(2*wordSize) == 0 && c.known.has(stack.RBP) && c.values[stack.RBP] == 0
}

// hasRestoredRBP reports whether rbp is said to be saved where it points, but points outside the frame. GCC goes on saying
// so after the epilogue of a realigned frame has restored it.
func (w *walk) hasRestoredRBP(slot, cfa uint64) bool {
	return w.current.exact && slot == w.current.values[stack.RBP] && (slot < w.current.sp() || slot >= cfa)
}
