package capture

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// The layout of the kernel's siginfo, which ptrace and core files share. Its union begins with the address of a fault,
// or with the id of a sender or a child.
const siginfoSize, siginfoCode, siginfoUnion = 128, 8, 16

// Signal is a signal that a thread was about to take.
type Signal struct {
	Number unix.Signal
	Thread int
	// Code is the kernel's si_code. It is zero too if only the number is known.
	Code int
	// Address is set for a fault, and Sender for a signal that a process sent.
	Address uint64
	Sender  int
}

// codeKernel is the code of a signal for which the kernel gives no address.
const codeKernel = 0x80

func parseSiginfo(raw []byte, thread int) Signal {
	const codeUser, codeQueue, codeThreadKill = 0, -1, -6
	word := func(offset int) int { return int(int32(binary.LittleEndian.Uint32(raw[offset:]))) }
	signal := Signal{Number: unix.Signal(word(0)), Code: word(siginfoCode), Thread: thread}
	if signal.IsFault() {
		signal.Address = binary.LittleEndian.Uint64(raw[siginfoUnion:])
	} else if signal.Code == codeUser || signal.Code == codeQueue || signal.Code == codeThreadKill {
		signal.Sender = word(siginfoUnion)
	}
	return signal
}

// IsFault reports whether an instruction raised the signal and Address says where.
func (s *Signal) IsFault() bool { return s.repeats() && s.Code != codeKernel }

// repeats reports whether the instruction that raised the signal raises it again when it is retried.
func (s *Signal) repeats() bool {
	return s.Code > 0 && (s.Number == unix.SIGSEGV || s.Number == unix.SIGBUS || s.Number == unix.SIGILL || s.Number == unix.SIGFPE)
}
