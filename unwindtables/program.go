package unwindtables

// Call frame instructions. The first three keep an operand in their low six bits.
const (
	cfaAdvance = 0x40
	cfaOffset  = 0x80
	cfaRestore = 0xc0

	cfaNop                       = 0x00
	cfaSetLocation               = 0x01
	cfaAdvance1                  = 0x02
	cfaAdvance2                  = 0x03
	cfaAdvance4                  = 0x04
	cfaOffsetExtended            = 0x05
	cfaRestoreExtended           = 0x06
	cfaUndefined                 = 0x07
	cfaSameValue                 = 0x08
	cfaRegister                  = 0x09
	cfaRememberState             = 0x0a
	cfaRestoreState              = 0x0b
	cfaDefine                    = 0x0c
	cfaDefineRegister            = 0x0d
	cfaDefineOffset              = 0x0e
	cfaDefineExpression          = 0x0f
	cfaExpression                = 0x10
	cfaOffsetExtendedSigned      = 0x11
	cfaDefineSigned              = 0x12
	cfaDefineOffsetSigned        = 0x13
	cfaValueOffset               = 0x14
	cfaValueOffsetSigned         = 0x15
	cfaValueExpression           = 0x16
	cfaAdvance8                  = 0x1d
	cfaGNUWindowSave             = 0x2d
	cfaGNUArgumentsSize          = 0x2e
	cfaGNUNegativeOffsetExtended = 0x2f
)

const (
	maxRememberedStates = 1024
	maxExpressionSize   = 1024
	// unknownRegister stands for every register beyond those that a walk tracks.
	unknownRegister = 0xff
)

// program runs an FDE's instructions, a row at a time. The row's bounds are addresses.
type program struct {
	row        Row
	code       fields
	cie        *cie
	function   uint64
	location   uint64
	end        uint64
	remembered []Row
}

func (p *program) start(d *fde) {
	p.row, p.code, p.cie, p.remembered = d.cie.initial, d.instructions, d.cie, p.remembered[:0]
	p.function, p.location, p.end = d.start, d.start, d.end
}

// next moves to the next row, and reports whether there is one. After the last, p.code.err tells of a fault.
func (p *program) next() bool {
	start := p.location
	if start >= p.end {
		return false
	}
	for p.location == start && p.code.fault == nil {
		if p.code.More() {
			p.step()
		} else {
			p.location = p.end
		}
	}
	p.row.Start, p.row.End = start, min(p.location, p.end)
	if p.row.CFA.Kind == Unchanged && p.code.fault == nil {
		p.code.fault = malformed("no CFA at %#x", start)
	}
	return p.code.fault == nil && p.code.Err() == nil
}

func (p *program) step() {
	code := &p.code
	switch op := code.Byte(); {
	case op >= cfaRestore:
		p.restore(uint64(op - cfaRestore))
	case op >= cfaOffset:
		p.set(uint64(op-cfaOffset), Recipe{Kind: AtCFA, Offset: p.factored()})
	case op >= cfaAdvance:
		p.advance(uint64(op - cfaAdvance))
	case op == cfaDefineOffset:
		p.row.CFA.Offset = int64(code.ULEB())
	case op == cfaNop:
	case !p.stepLocation(op) && !p.stepFrame(op) && !p.stepRegister(op):
		code.fault = malformed("instruction %#x", op)
	}
}

func (p *program) stepLocation(op byte) bool {
	switch op {
	case cfaAdvance1, cfaAdvance2, cfaAdvance4:
		p.advance(p.code.Unsigned(1 << (op - cfaAdvance1)))
	case cfaAdvance8:
		p.advance(p.code.Unsigned(8))
	case cfaSetLocation:
		p.moveTo(p.code.pointer(p.cie.encoding, &p.cie.section.bases, p.function))
	default:
		return false
	}
	return true
}

// stepFrame runs the instructions on the CFA and on whole rows. As in libgcc, an expression for the CFA leaves the
// register and offset in place for later instructions, and a remembered state includes the CFA.
func (p *program) stepFrame(op byte) bool {
	code, cfa := &p.code, &p.row.CFA
	switch op {
	case cfaDefine:
		*cfa = Recipe{Kind: RegisterPlus, Register: p.register(), Offset: int64(code.ULEB())}
	case cfaDefineSigned:
		*cfa = Recipe{Kind: RegisterPlus, Register: p.register(), Offset: p.factoredSigned()}
	case cfaDefineRegister:
		*cfa = Recipe{Kind: RegisterPlus, Register: p.register(), Offset: cfa.Offset}
	case cfaDefineOffsetSigned:
		cfa.Offset = p.factoredSigned()
	case cfaDefineExpression:
		cfa.Kind, cfa.Expression = ExpressionValue, p.expression()
	case cfaRememberState:
		if len(p.remembered) == maxRememberedStates {
			code.fault = malformed("more than %d remembered states", maxRememberedStates)
			break
		}
		p.remembered = append(p.remembered, p.row)
	case cfaRestoreState:
		last := len(p.remembered) - 1
		if last < 0 {
			code.fault = malformed("no state to restore")
			break
		}
		p.row, p.remembered = p.remembered[last], p.remembered[:last]
	case cfaGNUArgumentsSize:
		code.ULEB()
	case cfaGNUWindowSave:
	default:
		return false
	}
	return true
}

func (p *program) stepRegister(op byte) bool {
	switch column := p.code.ULEB(); op {
	case cfaOffsetExtended:
		p.set(column, Recipe{Kind: AtCFA, Offset: p.factored()})
	case cfaOffsetExtendedSigned:
		p.set(column, Recipe{Kind: AtCFA, Offset: p.factoredSigned()})
	case cfaGNUNegativeOffsetExtended:
		p.set(column, Recipe{Kind: AtCFA, Offset: -p.factored()})
	case cfaValueOffset:
		p.set(column, Recipe{Kind: CFAPlus, Offset: p.factored()})
	case cfaValueOffsetSigned:
		p.set(column, Recipe{Kind: CFAPlus, Offset: p.factoredSigned()})
	case cfaRegister:
		p.set(column, Recipe{Kind: RegisterPlus, Register: p.register()})
	case cfaExpression:
		p.set(column, Recipe{Kind: AtExpression, Expression: p.expression()})
	case cfaValueExpression:
		p.set(column, Recipe{Kind: ExpressionValue, Expression: p.expression()})
	case cfaUndefined:
		p.set(column, Recipe{Kind: Undefined})
	case cfaSameValue:
		p.set(column, Recipe{})
	case cfaRestoreExtended:
		p.restore(column)
	default:
		return false
	}
	return true
}

func (p *program) factored() int64       { return int64(p.code.ULEB()) * p.cie.dataAlignment }
func (p *program) factoredSigned() int64 { return p.code.SLEB() * p.cie.dataAlignment }
func (p *program) register() uint8       { return uint8(min(p.code.ULEB(), unknownRegister)) }

func (p *program) expression() string {
	code := p.code.Bytes(p.code.ULEB())
	if len(code) > maxExpressionSize {
		p.code.fault = malformed("expression of %d bytes", len(code))
		return ""
	}
	return string(code)
}

func (p *program) advance(delta uint64) { p.moveTo(p.location + delta*p.cie.codeAlignment) }

func (p *program) moveTo(location uint64) {
	if location < p.location {
		p.code.fault = malformed("location moves back from %#x", p.location)
	}
	p.location = location
}

// set gives a column its recipe. Vector registers play no part in a walk, and are dropped.
func (p *program) set(column uint64, recipe Recipe) {
	if column == p.cie.returnColumn {
		p.row.Registers[rip] = recipe
	} else if column < rip {
		p.row.Registers[column] = recipe
	}
}

func (p *program) restore(column uint64) {
	initial := min(column, rip)
	if column == p.cie.returnColumn {
		initial = rip
	}
	p.set(column, p.cie.initial.Registers[initial])
}
