package runtimes

import "github.com/stackweave/stackweave/userspace/stack"

// FirstArgumentInKernel returns the first argument of the system call that a thread is in, or zero if it is in none.
// The syscall instruction leaves its return address in rcx.
func FirstArgumentInKernel(registers *stack.Registers) uint64 {
	const instructionBytes = 2
	next, _ := registers.Get(stack.RIP)
	after, _ := registers.Get(stack.RCX)
	if argument, known := registers.Get(stack.RDI); known && after-next <= instructionBytes {
		return argument
	}
	return 0
}
