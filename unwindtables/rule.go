package unwindtables

import (
	"fmt"
	"strings"

	"github.com/stackweave/stackweave/internal/cursor"
)

// RuleKind says how a Rule finds the CFA. Unless a kind says otherwise, the return address is at CFA-8.
type RuleKind uint8

// The kinds of rule, as in bpf/core/rule.h.
const (
	RuleNone           RuleKind = iota // no row covers the address
	RuleSP                             // CFA = rsp + Offset
	RuleBP                             // CFA = rbp + Offset
	RuleRegister                       // CFA = register + Offset
	RuleDeref                          // CFA = *(register + Offset) + 8 * addend
	RulePLT                            // CFA = rsp + 8, and 8 more if (pc & 15) >= Offset
	RuleReturnRegister                 // CFA = rsp + Offset; the return address is in the register
	RuleSignal                         // rsp points at a ucontext
	RuleEnd                            // the thread's first frame
	RuleOther                          // only the full Row can step it
	RuleGo                             // Operand is Row.Go and Offset is its operand
	RuleContextEnd                     // a coroutine's first frame, which no call precedes
	RuleDerefTwice                     // CFA = **(register + Offset) + 8 * addend

	// RuleDerived is set in the kind of a rule whose return address must follow a call.
	RuleDerived RuleKind = 0x80
)

// Rule is the part of a Row that the kernel walks with. It has the layout of struct rule in bpf/core/rule.h.
type Rule struct {
	Offset int32
	Kind   RuleKind
	// Operand holds the register's DWARF number in its low nibble and the addend in its high one.
	Operand uint8
	// Saved holds a nibble each for rbp, rbx, r13 and r15, from the lowest. 0 is unchanged, n from 1 to 13 is stored
	// at CFA - 8*(n+1), 14 is stored where rbp points, and 15 is lost.
	Saved uint16
}

const (
	maxSavedSlot = 13
	savedAtRBP   = 14
	savedLost    = 15
	maxAddend    = 15
)

// The operations of the expressions that have a rule.
const (
	opDeref      = 0x06
	opPlusUconst = 0x23
	opLit0       = 0x30
	opBreg0      = 0x70

	// rsp + 8 + (((rip & 15) >= N) << 3), without the operation that pushes N.
	pltPrefix, pltSuffix = "\x77\x08\x80\x00\x3f\x1a", "\x2a\x33\x24\x22"
	whereRBPPoints       = "\x76\x00"
	contextRIP           = "\x77\xa8\x01"
)

var (
	savedRegisters = [...]uint8{rbp, rbx, r13, r15}
	otherRule      = Rule{Kind: RuleOther}
)

// Rule classes the row. What cannot be right, such as a CFA at or below rsp, is RuleOther and never RuleEnd.
func (r *Row) Rule() Rule {
	returnAddress, sp := &r.Registers[rip], &r.Registers[rsp]
	switch {
	case returnAddress.Kind == Undefined && r.Signal:
		return Rule{Kind: RuleContextEnd}
	case returnAddress.Kind == Undefined:
		return Rule{Kind: RuleEnd}
	case r.Signal && returnAddress.Kind == AtExpression && returnAddress.Expression == contextRIP:
		return Rule{Kind: RuleSignal}
	case r.Interrupts(), sp.Kind != Unchanged && (sp.Kind != CFAPlus || sp.Offset != 0):
		return otherRule
	}
	rule := r.cfaRule()
	for i, register := range savedRegisters {
		if recipe := &r.Registers[register]; recipe.Kind != Unchanged {
			rule.Saved |= savedNibble(register, recipe) << (4 * i)
		}
	}
	// Many callers need rbp, so an rbp that only the row can find is worth a hand-over.
	if rule.Kind == RuleOther || rule.Saved&15 == savedLost && r.Registers[rbp].Kind != Undefined {
		return otherRule
	}
	if r.Derived {
		rule.Kind |= RuleDerived
	}
	return rule
}

// Interrupts reports whether the caller was interrupted, and so stands at an instruction and not after a call.
// Runtimes also mark an ordinary frame that leads to another stack as a signal's, or debuggers would stop at it.
func (r *Row) Interrupts() bool {
	return r.Signal && r.Registers[rip] != Recipe{Kind: AtCFA, Offset: -8}
}

func (r *Row) cfaRule() Rule {
	cfa, returnAddress := &r.CFA, &r.Registers[rip]
	if r.Go != 0 {
		return Rule{Kind: RuleGo, Operand: r.Go, Offset: int32(cfa.Offset)}
	}
	if returnAddress.Kind == AtCFA && returnAddress.Offset == -8 {
		switch cfa.Kind {
		case RegisterPlus:
			return registerRule(cfa.Register, cfa.Offset)
		case ExpressionValue:
			return expressionRule(cfa.Expression)
		}
	}
	if returnAddress.Kind == RegisterPlus && returnAddress.Register < rip && returnAddress.Offset == 0 &&
		cfa.Kind == RegisterPlus && cfa.Register == rsp && cfa.Offset >= 0 && fitsInt32(cfa.Offset) {
		return Rule{Kind: RuleReturnRegister, Offset: int32(cfa.Offset), Operand: returnAddress.Register}
	}
	return otherRule
}

func fitsInt32(offset int64) bool { return offset == int64(int32(offset)) }

func registerRule(register uint8, offset int64) Rule {
	switch {
	case !fitsInt32(offset), register >= rip, register == rsp && offset < 8:
		return otherRule
	case register == rsp:
		return Rule{Kind: RuleSP, Offset: int32(offset)}
	case register == rbp:
		return Rule{Kind: RuleBP, Offset: int32(offset)}
	}
	return Rule{Kind: RuleRegister, Offset: int32(offset), Operand: register}
}

func expressionRule(expression string) Rule {
	if rest, ok := strings.CutPrefix(expression, pltPrefix); ok && rest != "" && rest[1:] == pltSuffix && rest[0]-opLit0 < 32 {
		return Rule{Kind: RulePLT, Offset: int32(rest[0] - opLit0)}
	}
	code := cursor.Cursor{Data: []byte(expression)}
	register, offset := code.Byte()-opBreg0, code.SLEB()
	if code.Err() == nil && !code.More() {
		return registerRule(register, offset)
	}
	if register >= rip || !fitsInt32(offset) || code.Byte() != opDeref {
		return otherRule
	}
	kind, addend := RuleDeref, uint64(0)
	for code.More() {
		switch op := code.Byte(); {
		case op == opPlusUconst:
			addend += code.ULEB()
		case op == opDeref && kind == RuleDeref && addend == 0:
			kind = RuleDerefTwice
		default:
			return otherRule
		}
	}
	if code.Err() != nil || addend%8 != 0 || addend/8 > maxAddend {
		return otherRule
	}
	return Rule{Kind: kind, Offset: int32(offset), Operand: register | uint8(addend/8)<<4}
}

func savedNibble(register uint8, recipe *Recipe) uint16 {
	switch slot := -recipe.Offset/8 - 1; {
	case recipe.Kind == AtCFA && recipe.Offset%8 == 0 && slot >= 1 && slot <= maxSavedSlot:
		return uint16(slot)
	case recipe.Kind == AtExpression && register == rbp && recipe.Expression == whereRBPPoints:
		return savedAtRBP
	case recipe.Kind == RegisterPlus && recipe.Register == register && recipe.Offset == 0:
		return 0
	}
	return savedLost
}

var registerNames = strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15")

// String shows the rule's class, how it finds the CFA, and where the registers are saved.
func (r Rule) String() string {
	register := registerNames[r.Operand&15]
	var text string
	switch r.Kind &^ RuleDerived {
	case RuleNone:
		return "none"
	case RuleSignal:
		return "signal"
	case RuleEnd, RuleContextEnd:
		return "end"
	case RuleSP:
		text = fmt.Sprintf("standard cfa=rsp%+d", r.Offset)
	case RuleBP:
		text = fmt.Sprintf("standard cfa=rbp%+d", r.Offset)
	case RuleRegister:
		text = fmt.Sprintf("register cfa=%s%+d", register, r.Offset)
	case RuleDeref:
		text = fmt.Sprintf("deref cfa=[%s%+d]%+d", register, r.Offset, 8*(r.Operand>>4))
	case RuleDerefTwice:
		text = fmt.Sprintf("deref cfa=[[%s%+d]]%+d", register, r.Offset, 8*(r.Operand>>4))
	case RulePLT:
		text = fmt.Sprintf("plt cfa=rsp+8+8*(rip&15>=%d)", r.Offset)
	case RuleReturnRegister:
		text = fmt.Sprintf("register cfa=rsp%+d rip=%s", r.Offset, register)
	case RuleGo:
		text = fmt.Sprintf("go step=%d offset=%d", r.Operand, r.Offset)
	default:
		return "other"
	}
	for i, register := range savedRegisters {
		switch name, nibble := registerNames[register], r.Saved>>(4*i)&15; nibble {
		case 0:
		case savedAtRBP:
			text += " " + name + "=[rbp]"
		case savedLost:
			text += " " + name + "=lost"
		default:
			text += fmt.Sprintf(" %s=[cfa-%d]", name, 8*(nibble+1))
		}
	}
	return text
}

func (r Rule) pack() uint64 {
	return uint64(uint32(r.Offset)) | uint64(r.Kind)<<32 | uint64(r.Operand)<<40 | uint64(r.Saved)<<48
}

func unpackRule(bits uint64) Rule {
	return Rule{Offset: int32(bits), Kind: RuleKind(bits >> 32), Operand: uint8(bits >> 40), Saved: uint16(bits >> 48)}
}
