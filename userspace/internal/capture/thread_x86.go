// Package capture gets the registers and memory of a process at one instant: by pausing it, by catching it as it
// crashes, or from its core file.
package capture

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/stack"
)

// The layouts of the kernel's user_regs_struct and siginfo, which ptrace and core files share.
const (
	registersSize = 27 * 8
	slotCS        = 17
	slotFSBase    = 21
	selector32Bit = 0x23
	siginfoSize   = 128
	// vectorsSize takes an XSAVE area as far as the upper halves of the AVX registers.
	vectorsSize = 832
)

var registerSlots = [...]int{
	stack.R15: 0, stack.R14: 1, stack.R13: 2, stack.R12: 3, stack.RBP: 4, stack.RBX: 5, stack.R11: 6, stack.R10: 7,
	stack.R9: 8, stack.R8: 9, stack.RAX: 10, stack.RCX: 11, stack.RDX: 12, stack.RSI: 13, stack.RDI: 14,
	stack.RIP: 16, stack.RSP: 19,
}

// Thread is the state of one thread.
type Thread struct {
	ID   int
	Name string
	// State is the kernel's letter for what the thread did before it was paused, or zero.
	State     byte
	Registers stack.Registers
	// Vectors is the start of the XSAVE or FXSAVE area, or nil.
	Vectors []byte
	Is32Bit bool
	// Stuck marks a thread that did not stop. Few of its registers are known, or none.
	Stuck bool
	// InExec marks a stuck thread that sleeps in exec. Its registers may be those of a program that is gone.
	InExec bool
}

func (t *Thread) setRegisters(raw []byte) {
	slot := func(i int) uint64 { return binary.LittleEndian.Uint64(raw[8*i:]) }
	for register, i := range registerSlots {
		t.Registers.Set(stack.Register(register), slot(i))
	}
	t.Registers.FSBase = slot(slotFSBase)
	t.Is32Bit = slot(slotCS) == selector32Bit
}

// Signal is a signal that a thread was about to take.
type Signal struct {
	Number unix.Signal
	Thread int
	// Code is the kernel's si_code. Detailed is false if only the number is known.
	Code     int
	Detailed bool
	// Address is set for a fault, and Sender for a signal that a process sent.
	Address uint64
	Sender  int
}

// codeKernel is the code of a signal for which the kernel gives no address.
const codeKernel = 0x80

func parseSiginfo(raw []byte, thread int) Signal {
	const codeUser, codeQueue, codeThreadKill = 0, -1, -6
	word := func(offset int) int { return int(int32(binary.LittleEndian.Uint32(raw[offset:]))) }
	signal := Signal{Number: unix.Signal(word(0)), Code: word(8), Thread: thread, Detailed: true}
	if signal.IsFault() {
		signal.Address = binary.LittleEndian.Uint64(raw[16:])
	} else if signal.Code == codeUser || signal.Code == codeQueue || signal.Code == codeThreadKill {
		signal.Sender = word(16)
	}
	return signal
}

// IsFault reports whether an instruction raised the signal and Address says where.
func (s *Signal) IsFault() bool { return s.repeats() && s.Code != codeKernel }

// repeats reports whether the instruction that raised the signal raises it again when it is retried.
func (s *Signal) repeats() bool {
	return s.Code > 0 && (s.Number == unix.SIGSEGV || s.Number == unix.SIGBUS || s.Number == unix.SIGILL || s.Number == unix.SIGFPE)
}
