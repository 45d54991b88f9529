package unwindtables

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/x86"
)

// origin is a number that is fixed but not known: what a register held where a path began, or what memory held at
// an offset from such a number, up to maxLoads deep.
type origin struct {
	register uint8
	loads    uint8
	offsets  [maxLoads]int32
}

const maxLoads = 2

// Origins that are not registers.
const (
	// computed is the result of the instruction whose file offset is in offsets[0].
	computed = rip + 1 + iota
	// constant is zero.
	constant
	// tableEntry is an entry of a table of 32-bit distances, and caseLabel is that entry added to the table's address.
	// The value's offset is that address, or zero if it is not known. For a caseLabel that was loaded from a table of
	// whole addresses, it is the address negated.
	tableEntry
	caseLabel
)

// value is an origin plus an offset.
type value struct {
	origin
	offset int64
}

// initial is what a register held where the path began. It also takes the origins that are not registers.
func initial(register uint8) value { return value{origin: origin{register: register}} }

func (v value) plus(offset int64) value { return value{v.origin, v.offset + offset} }

// store records a write to memory. Paths share the stores that they have in common.
type store struct {
	address, value value
	earlier        *store
	count          int
}

// maxStores keeps loads cheap. The stores that matter, of saved registers, come first.
const maxStores = 64

// machine runs instructions on symbolic values, far enough to tell where the stack and saved registers are.
type machine struct {
	registers [rip]value
	stores    *store
	// limit is the last constant that was compared with, which bounds a jump table.
	limit int64
	// probeEnd is the register that rsp was last compared with, in a loop that probes a large frame.
	probeEnd uint8
	number   systemCall
}

// systemCall is the constant that was last moved to rax or a part of it, or zero.
type systemCall x86asm.Imm

const sysClone, sysExit, sysExitGroup, sysClone3 systemCall = 56, 60, 231, 435

func (number systemCall) after(i *instruction) systemCall {
	if containingRegister(i.Args[0]) != rax && i.Op != x86asm.SYSCALL && i.Op != x86asm.CALL {
		return number
	}
	if moved, ok := i.Args[1].(x86asm.Imm); ok && i.Op == x86asm.MOV {
		return systemCall(moved)
	}
	return 0
}

func (number systemCall) exitsAt(i *instruction) bool {
	return i.Op == x86asm.SYSCALL && (number == sysExit || number == sysExitGroup)
}

func newMachine() (m machine) {
	for register := range m.registers {
		m.registers[register] = initial(uint8(register))
	}
	m.probeEnd = noRegister
	return m
}

// result is the value of an instruction that cannot be followed.
func result(i *instruction) value {
	return value{origin: origin{register: computed, offsets: [maxLoads]int32{int32(i.offset)}}}
}

func (m *machine) load(i *instruction, address value) value {
	for s := m.stores; s != nil; s = s.earlier {
		if s.address == address {
			return s.value
		}
	}
	if address.register >= rip || address.loads == maxLoads || !fitsInt32(address.offset) {
		return result(i)
	}
	address.offsets[address.loads] = int32(address.offset)
	address.loads++
	return value{origin: address.origin}
}

func (m *machine) store(address, v value) {
	count := 0
	if m.stores != nil {
		count = m.stores.count
	}
	if count < maxStores {
		m.stores = &store{address, v, m.stores, count + 1}
	}
}

func (m *machine) push(v value) {
	m.registers[rsp].offset -= 8
	m.store(m.registers[rsp], v)
}

func (m *machine) pop(i *instruction) value {
	m.registers[rsp].offset += 8
	return m.load(i, m.registers[rsp].plus(-8))
}

// base returns the address of a memory operand without its index. Shift turns a file offset into an address.
func (m *machine) base(i *instruction, operand x86asm.Mem, shift uint64) value {
	displacement := int64(int32(operand.Disp))
	switch register := wholeRegister(operand.Base); {
	case operand.Segment == x86asm.FS || operand.Segment == x86asm.GS:
	case operand.Base == x86asm.RIP:
		return initial(constant).plus(int64(i.end()+shift) + displacement)
	case operand.Base == 0:
		return initial(constant).plus(displacement)
	case register != noRegister:
		return m.registers[register].plus(displacement)
	}
	return result(i)
}

// read returns the value of a 64-bit operand.
func (m *machine) read(i *instruction, operand x86asm.Arg, shift uint64) value {
	if register := wholeRegister(operand); register != noRegister {
		return m.registers[register]
	}
	switch operand := operand.(type) {
	case x86asm.Imm:
		return initial(constant).plus(int64(operand))
	case x86asm.Mem:
		if base := m.base(i, operand, shift); operand.Index == 0 {
			return m.load(i, base)
		} else if operand.Scale == 8 && base.register == constant {
			return initial(caseLabel).plus(-base.offset)
		}
	}
	return result(i)
}

// run runs an instruction that does not change the flow of control.
func (m *machine) run(i *instruction, shift uint64) {
	target, sp := wholeRegister(i.Args[0]), &m.registers[rsp]
	memory, toMemory := i.Args[0].(x86asm.Mem)
	m.number = m.number.after(i)
	switch {
	case i.Op == x86asm.XOR && i.Args[0] == x86asm.ESI && i.Args[1] == x86asm.ESI:
		m.registers[rsi] = initial(constant)
	case i.Op == x86asm.PUSH || i.Op == x86asm.PUSHFQ:
		m.push(m.read(i, i.Args[0], shift))
	case i.Op == x86asm.POP || i.Op == x86asm.POPFQ:
		if popped := m.pop(i); target != noRegister {
			m.registers[target] = popped
		}
	case i.Op == x86asm.LEAVE:
		*sp = m.registers[rbp]
		m.registers[rbp] = m.pop(i)
	case i.Op == x86asm.ENTER:
		m.push(m.registers[rbp])
		m.registers[rbp] = *sp
		sp.offset -= m.read(i, i.Args[0], shift).offset
	case i.Op == x86asm.CMP:
		m.compare(i)
	case i.Op == x86asm.MOV && toMemory && memory.Index == 0 && wholeRegister(i.Args[1]) != noRegister:
		// Only what a caller could want back is worth remembering.
		if v := m.read(i, i.Args[1], shift); v.loads == 0 && (v.register == rsp || isCalleeSaved(v.register)) {
			m.store(m.base(i, memory, shift), v)
		}
	case target == noRegister || !m.compute(i, &m.registers[target], shift):
		m.clobber(i)
	}
}

func (m *machine) compare(i *instruction) {
	if limit, ok := i.Args[1].(x86asm.Imm); ok {
		m.limit = int64(limit)
	}
	m.probeEnd = noRegister
	if left, right := wholeRegister(i.Args[0]), wholeRegister(i.Args[1]); left == rsp {
		m.probeEnd = right
	} else if right == rsp {
		m.probeEnd = left
	}
}

// compute runs the instructions whose 64-bit result can be followed, and reports whether this was one.
func (m *machine) compute(i *instruction, target *value, shift uint64) bool {
	memory, fromMemory := i.Args[1].(x86asm.Mem)
	switch i.Op {
	case x86asm.MOV:
		*target = m.read(i, i.Args[1], shift)
	case x86asm.LEA:
		if memory.Index != 0 {
			return false
		}
		*target = m.base(i, memory, shift)
	case x86asm.MOVSXD:
		if !fromMemory || memory.Scale != 4 {
			return false
		}
		table := m.base(i, memory, shift)
		if *target = initial(tableEntry); table.register == constant {
			target.offset = table.offset
		}
	case x86asm.ADD, x86asm.SUB:
		switch operand := m.read(i, i.Args[1], shift); {
		case target.register == tableEntry:
			target.register = caseLabel
		case operand.register == tableEntry:
			*target = initial(caseLabel).plus(operand.offset)
		case operand.register != constant:
			return false
		case i.Op == x86asm.ADD:
			target.offset += operand.offset
		default:
			target.offset -= operand.offset
		}
	default:
		return false
	}
	return true
}

// clobber forgets the registers that an instruction writes.
func (m *machine) clobber(i *instruction) {
	forget := func(registers ...uint8) {
		for _, register := range registers {
			if register != noRegister {
				m.registers[register] = result(i)
				m.registers[register].offsets[1] = int32(register)
			}
		}
	}
	switch i.Op {
	case x86asm.TEST, x86asm.BT, x86asm.NOP:
	case x86asm.CALL:
		m.number = 0
		forget(rax, rdx, rcx, rsi, rdi, r8, r9, r10, r11)
	case x86asm.SYSCALL:
		forget(rax, rcx, r11)
	case x86asm.CPUID:
		forget(rax, rbx, rcx, rdx)
	case x86asm.MUL, x86asm.DIV, x86asm.IDIV, x86asm.CDQ, x86asm.CQO, x86asm.CDQE, x86asm.RDTSC:
		forget(rax, rdx)
	case x86asm.MOVSB, x86asm.MOVSD, x86asm.MOVSQ, x86asm.STOSB, x86asm.STOSD, x86asm.STOSQ, x86asm.CMPSB, x86asm.SCASB:
		forget(rsi, rdi, rcx)
	case x86asm.XCHG, x86asm.XADD, x86.Measured:
		forget(containingRegister(i.Args[0]), containingRegister(i.Args[1]))
	default:
		forget(containingRegister(i.Args[0]))
	}
}

// containingRegister returns the number of the general register that an operand is part of, or noRegister.
func containingRegister(operand x86asm.Arg) uint8 {
	switch register, _ := operand.(x86asm.Reg); {
	case register >= x86asm.AL && register <= x86asm.BL:
		return dwarfNumbers[register-x86asm.AL]
	case register >= x86asm.AH && register <= x86asm.R15B:
		return dwarfNumbers[register-x86asm.AH]
	case register >= x86asm.AX && register <= x86asm.R15:
		return dwarfNumbers[(register-x86asm.AX)%16]
	}
	return noRegister
}
