package perf

import "github.com/stackweave/stackweave/userspace/stack"

const registerMask = 0xff01ff

// perf numbers the registers in this order, with the flags and segments between rip and r8.
var registerOrder = [...]stack.Register{
	stack.RAX, stack.RBX, stack.RCX, stack.RDX, stack.RSI, stack.RDI, stack.RBP, stack.RSP, stack.RIP,
	stack.R8, stack.R9, stack.R10, stack.R11, stack.R12, stack.R13, stack.R14, stack.R15,
}
