package dwarfexpr

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// value is an entry of the stack. A narrow integer is kept extended to 64 bits, and a float as its own bits.
type value struct {
	bits uint64
	Type
	// opaque marks a value whose type could not be looked up.
	opaque bool
}

// signed reports whether the value divides and compares with its sign, as the generic type does.
func (v value) signed() bool { return v.Signed || v.Size == 0 }

// with returns other bits as a value of the same type.
func (v value) with(bits uint64) value {
	v.bits = bits
	if unused := 64 - 8*v.Size; v.Size > 0 && v.Signed && !v.Float {
		v.bits = uint64(int64(bits<<unused) >> unused)
	} else if v.Size > 0 {
		v.bits = bits << unused >> unused
	}
	return v
}

func (v value) float() float64 {
	switch {
	case v.Float && v.Size == 4:
		return float64(math.Float32frombits(uint32(v.bits)))
	case v.Float:
		return math.Float64frombits(v.bits)
	case v.signed():
		return float64(int64(v.bits))
	}
	return float64(v.bits)
}

func (v value) withFloat(number float64) value {
	if v.Size == 4 {
		return v.with(uint64(math.Float32bits(float32(number))))
	}
	return v.with(math.Float64bits(number))
}

// withType gives bits the base type at an offset in the unit. Zero stands for the generic type.
func (m *machine) withType(bits, offset uint64) value {
	if offset == 0 || m.context.BaseType == nil || m.err != nil {
		return value{bits: bits, opaque: offset != 0}
	}
	base, err := m.context.BaseType(offset)
	if err == nil && (base.Size < 1 || base.Size > 8) {
		err = errors.ErrUnsupported
	}
	if err != nil {
		m.fail(fmt.Errorf("get base type: %w", err))
		return value{}
	}
	return value{Type: base}.with(bits)
}

// operand pops a value to compute with.
func (m *machine) operand() value { return m.known(m.pop()) }

func (m *machine) known(v value) value {
	if v.opaque {
		m.fail(fmt.Errorf("get base type: %w", ErrUnavailable))
	}
	return v
}

// typed runs the operations that make a value of a base type.
func (m *machine) typed(op byte) bool {
	switch op {
	case opConstType, opGNUConstType:
		offset, size := m.code.ULEB(), int(m.code.Byte())
		if size > 8 {
			return false
		}
		m.pushValue(m.withType(m.code.Unsigned(size), offset))
	case opRegvalType, opGNURegvalType:
		m.pushValue(m.withType(m.ask("register", m.context.Register, m.code.ULEB()), m.code.ULEB()))
	case opDerefType, opGNUDerefType:
		m.pushValue(m.withType(m.load(m.pop().bits, m.code.Byte()), m.code.ULEB()))
	case opReinterpret, opGNUReinterpret:
		m.pushValue(m.withType(m.pop().bits, m.code.ULEB()))
	case opConvert, opGNUConvert:
		m.pushValue(convert(m.operand(), m.known(m.withType(0, m.code.ULEB()))))
	default:
		return false
	}
	return true
}

func convert(from, to value) value {
	switch {
	case to.Float:
		return to.withFloat(from.float())
	case from.Float && to.signed():
		return to.with(uint64(int64(from.float())))
	case from.Float:
		return to.with(uint64(from.float()))
	}
	return to.with(from.bits)
}

// compute runs the arithmetic, logical and comparing operations.
func (m *machine) compute(op byte) bool {
	switch op {
	case opAbs, opNeg:
		a := m.operand()
		switch {
		case op == opAbs && a.float() >= 0:
		case a.Float:
			a = a.withFloat(-a.float())
		default:
			a = a.with(-a.bits)
		}
		m.pushValue(a)
	case opNot:
		a := m.operand()
		m.pushValue(a.with(^a.bits))
	case opPlusUconst:
		a := m.operand()
		m.pushValue(a.with(a.bits + m.code.ULEB()))
	case opEq, opGe, opGt, opLe, opLt, opNe:
		b, a := m.operand(), m.operand()
		if compare(op, a, b) {
			m.push(1)
		} else {
			m.push(0)
		}
	case opAnd, opDiv, opMinus, opMod, opMul, opOr, opPlus, opShl, opShr, opShra, opXor:
		if b, a := m.operand(), m.operand(); a.Float {
			m.pushValue(a.withFloat(m.combineFloats(op, a.float(), b.float())))
		} else {
			m.pushValue(a.with(m.combineIntegers(op, a, b.bits)))
		}
	default:
		return false
	}
	return true
}

func compare(op byte, a, b value) bool {
	order := cmp.Compare(a.bits, b.bits)
	if a.Float {
		if math.IsNaN(a.float()) || math.IsNaN(b.float()) {
			return op == opNe
		}
		order = cmp.Compare(a.float(), b.float())
	} else if a.signed() {
		order = cmp.Compare(int64(a.bits), int64(b.bits))
	}
	// The operations are numbered eq, ge, gt, le, lt, ne.
	return [...]bool{order == 0, order >= 0, order > 0, order <= 0, order < 0, order != 0}[op-opEq]
}

func (m *machine) combineFloats(op byte, a, b float64) float64 {
	switch op {
	case opPlus:
		return a + b
	case opMinus:
		return a - b
	case opMul:
		return a * b
	case opDiv:
		return a / b
	}
	m.fail(fmt.Errorf("operation %#x on a float", op))
	return 0
}

func (m *machine) combineIntegers(op byte, left value, b uint64) uint64 {
	a, unused := left.bits, (64-8*left.Size)%64
	switch op {
	case opPlus:
		return a + b
	case opMinus:
		return a - b
	case opMul:
		return a * b
	case opAnd:
		return a & b
	case opOr:
		return a | b
	case opXor:
		return a ^ b
	case opShl:
		return a << b
	case opShr:
		return a << unused >> unused >> b
	case opShra:
		return uint64(int64(a<<unused) >> unused >> b)
	}
	switch {
	case b == 0:
		m.fail(errors.New("division by zero"))
		return 0
	case op == opDiv && left.signed():
		return uint64(int64(a) / int64(b))
	case op == opDiv:
		return a / b
	case left.Signed:
		return uint64(int64(a) % int64(b))
	}
	return a % b
}
