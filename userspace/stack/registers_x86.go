package stack

import "strconv"

// Register is an x86-64 register, by its DWARF number.
type Register uint8

// The general registers and the instruction pointer.
const (
	RAX Register = iota
	RDX
	RCX
	RBX
	RSI
	RDI
	RBP
	RSP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
	RIP
)

var registerNames = [...]string{
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
}

// String returns the register's name, such as "rsp".
func (r Register) String() string {
	if r > RIP {
		return "register " + strconv.Itoa(int(r))
	}
	return registerNames[r]
}
