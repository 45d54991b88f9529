package trigger

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// register is the index of a register in the kernel's struct pt_regs.
type register uint8

const (
	r15 register = iota
	r14
	r13
	r12
	rbp
	rbx
	r11
	r10
	r9
	r8
	rax
	rcx
	rdx
	rsi
	rdi
	rip        register = 16
	rsp        register = 19
	noRegister register = 31
)

// argument says where a probe finds its weight: base + index<<scale + offset, or the memory at that address.
// With a size of zero there is no weight.
type argument struct {
	base, index      register
	scale, size      uint8
	inMemory, signed bool
	offset           int32
}

// cookie packs the argument as union cookie in bpf/core/events.h.
func (a argument) cookie(event uint8) uint64 {
	cookie := uint64(event) | uint64(a.base)<<8 | uint64(a.index)<<13 | uint64(a.scale)<<18 | uint64(a.size)<<20
	if a.inMemory {
		cookie |= 1 << 24
	}
	if a.signed {
		cookie |= 1 << 25
	}
	return cookie | uint64(uint32(a.offset))<<32
}

// abi lists the registers that pass integer arguments.
type abi []register

var (
	cABI          = abi{rdi, rsi, rdx, rcx, r8, r9}
	systemCallABI = abi{rdi, rsi, rdx, r10, r8, r9}
	goABI         = abi{rax, rbx, rcx, rdi, rsi, r8, r9, r10, r11}
)

// argument finds an argument by its number from 1. Zero asks for none.
func (a abi) argument(number int) (argument, error) {
	switch {
	case number == 0:
		return argument{}, nil
	case number == returnedValue:
		return argument{base: rax, index: noRegister, size: 8, signed: true}, nil
	case number > len(a):
		return argument{}, fmt.Errorf("only the first %d arguments are passed in registers", len(a))
	}
	return argument{base: a[number-1], index: noRegister, size: 8, signed: true}, nil
}

// registerNamed takes a register of any width. The empty name, of an operand that has none, gives noRegister.
func registerNamed(name string) (register, bool) {
	if name == "" {
		return noRegister, true
	}
	for named, names := range map[register]string{
		rax: "rax eax ax al", rbx: "rbx ebx bx bl", rcx: "rcx ecx cx cl", rdx: "rdx edx dx dl",
		rsi: "rsi esi si sil", rdi: "rdi edi di dil", rbp: "rbp ebp bp bpl", rsp: "rsp esp sp spl", rip: "rip",
	} {
		if slices.Contains(strings.Fields(names), name) {
			return named, true
		}
	}
	if i := slices.Index(strings.Fields("r8 r9 r10 r11 r12 r13 r14 r15"), strings.TrimRight(name, "dwb")); i >= 0 {
		return []register{r8, r9, r10, r11, r12, r13, r14, r15}[i], true
	}
	return 0, false
}

var operandSyntax = regexp.MustCompile(`^(-?)([1248])@(?:\$(-?\w+)|%(\w+)|([-+.\w]*)\((?:%(\w+))?(?:,%(\w+)(?:,([1248]))?)?\))$`)

// parseOperand reads a USDT argument, which is a size and an assembler operand, such as "-4@8(%rbp,%rax,4)".
// distance tells how far a symbol lies from the probe.
func parseOperand(text string, distance func(symbol string) (int64, bool)) (argument, error) {
	unreadable := fmt.Errorf("argument %q is not an integer in a register, in memory or in the instruction", text)
	parts := operandSyntax.FindStringSubmatch(text)
	if parts == nil {
		return argument{}, unreadable
	}
	constant, register, displacement, base, index, scale := parts[3], parts[4], parts[5], parts[6], parts[7], parts[8]
	a := argument{signed: parts[1] == "-", size: parts[2][0] - '0', inMemory: constant == "" && register == ""}
	if scale != "" {
		a.scale = uint8(bits.TrailingZeros8(scale[0] - '0'))
	}
	var baseKnown, indexKnown bool
	a.base, baseKnown = registerNamed(register + base)
	a.index, indexKnown = registerNamed(index)
	var offset int64
	for term := range strings.FieldsFuncSeq(strings.ReplaceAll(constant+displacement, "-", "+-"), func(r rune) bool { return r == '+' }) {
		value, err := strconv.ParseInt(term, 0, 64)
		if err != nil {
			// A symbol's address is known only as a distance from the probe.
			if a.base != rip {
				return argument{}, fmt.Errorf("argument %q uses the symbol %s other than relative to rip, which cannot be read", text, term)
			}
			var known bool
			if value, known = distance(term); !known {
				return argument{}, fmt.Errorf("argument %q needs the symbol %s, which the file lacks", text, term)
			}
		}
		offset += value
	}
	if a.offset = int32(offset); !baseKnown || !indexKnown || int64(a.offset) != offset {
		return argument{}, unreadable
	}
	return a, nil
}
