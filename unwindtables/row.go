package unwindtables

// Registers by their DWARF numbers.
const (
	rax = iota
	rdx
	rcx
	rbx
	rsi
	rdi
	rbp
	rsp
	r8
	r9
	r10
	r11
	r12
	r13
	r14
	r15
	rip
)

// RecipeKind says how a Recipe finds a value.
type RecipeKind uint8

// The kinds of recipe. An expression starts with the CFA on its stack, unless it computes the CFA.
const (
	// Unchanged leaves a register as it is, except that the caller's rsp is the CFA.
	Unchanged RecipeKind = iota
	// Undefined loses a register. As the recipe of the return address, it marks the thread's first frame.
	Undefined
	// AtCFA loads from CFA + Offset.
	AtCFA
	// CFAPlus is CFA + Offset.
	CFAPlus
	// RegisterPlus is the callee's Register + Offset.
	RegisterPlus
	// AtExpression loads from the address that Expression gives.
	AtExpression
	// ExpressionValue is what Expression gives.
	ExpressionValue
)

// Recipe says how to find one of the caller's values.
type Recipe struct {
	Kind     RecipeKind
	Register uint8
	Offset   int64
	// Expression holds the bytes of a DWARF expression.
	Expression string
}

// Row says how to step from a range of code to its caller.
type Row struct {
	// Start and End bound the code, as file offsets.
	Start, End uint64
	// CFA is the canonical frame address: RegisterPlus or ExpressionValue.
	CFA Recipe
	// Registers is indexed by DWARF number. The last is the return address.
	Registers [rip + 1]Recipe
	// Signal marks code that is returned to though no call precedes it. It is a signal trampoline, whose caller was
	// interrupted, or if it has no caller then the first frame of a coroutine.
	Signal bool
	// Derived marks a row that was worked out from instructions. Unless it is a signal or an end,
	// the return address that it finds must follow a call.
	Derived bool
	// Go is not zero in the few places where the caller is found only through the state of Go's runtime. It then
	// numbers the way, as pclntab.Step does, and CFA.Offset is that step's operand.
	Go uint8
}

// frameRow returns the row of a frame whose CFA is a register plus an offset and that has saved nothing.
func frameRow(register uint8, offset int64) Row {
	row := Row{CFA: Recipe{Kind: RegisterPlus, Register: register, Offset: offset}}
	row.Registers[rip] = Recipe{Kind: AtCFA, Offset: -8}
	return row
}

// endRow returns the row of a thread's first frame.
func endRow() Row {
	row := frameRow(rsp, 8)
	row.Registers[rip] = Recipe{Kind: Undefined}
	return row
}

// contextOrder is the order of the registers in the kernel's struct sigcontext, which is 40 bytes into a ucontext.
var contextOrder = [...]uint8{r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip}

// signalRow returns the row of a trampoline whose rsp points at a ucontext.
func signalRow() Row {
	row := Row{Signal: true}
	for i, register := range contextOrder {
		row.Registers[register] = Recipe{Kind: AtExpression, Expression: registerPlus(rsp, 40+8*int64(i))}
	}
	row.CFA = Recipe{Kind: ExpressionValue, Expression: row.Registers[rsp].Expression + string(rune(opDeref))}
	return row
}

// registerPlus returns the DWARF expression for a register plus an offset.
func registerPlus(register uint8, offset int64) string {
	code := []byte{opBreg0 + register}
	for ; offset < -64 || offset > 63; offset >>= 7 {
		code = append(code, byte(offset)|0x80)
	}
	return string(append(code, byte(offset)&0x7f))
}
