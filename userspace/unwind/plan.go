package unwind

import (
	"errors"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// plan is a row, cut down to the registers that it changes.
type plan struct {
	// failure is set where there is no row.
	failure stack.Reason
	cfa     formula
	changes []change
	// lost are the registers that the row gives up.
	lost registerSet
	rule unwindtables.Rule

	// first marks a frame with no caller, and signal one whose caller was interrupted. derived is the row's Derived.
	first, signal, derived bool
}

type change struct {
	formula
	target stack.Register
}

// formula is a recipe in one shape: a base plus an offset, which may then be loaded from.
type formula struct {
	base       base
	register   stack.Register
	load       bool
	offset     int64
	expression string
}

type base uint8

const (
	fromNothing base = iota
	fromCFA
	fromRegister
	fromExpression
)

func newPlan(row unwindtables.Row, err error) *plan {
	switch {
	case errors.Is(err, unwindtables.ErrNoRow):
		return &plan{failure: stack.NoUnwindInfo}
	case err != nil:
		return &plan{failure: stack.BadUnwindInfo}
	}
	p := &plan{cfa: newFormula(&row.CFA), rule: row.Rule(), signal: row.Interrupts(), derived: row.Derived}
	if p.cfa.base == fromCFA { // evaluate has no CFA to give it
		p.cfa.base = fromNothing
	}
	// A plan is cached, so it gets a copy of just the size that it needs.
	changes := make([]change, 0, registerCount)
	for r := range registerCount {
		switch recipe := &row.Registers[r]; recipe.Kind {
		case unwindtables.Unchanged:
		case unwindtables.Undefined:
			p.lost |= 1 << r
		default:
			changes = append(changes, change{newFormula(recipe), r})
		}
	}
	p.changes, p.first = append(p.changes, changes...), p.lost.has(stack.RIP)
	return p
}

func newFormula(recipe *unwindtables.Recipe) formula {
	switch recipe.Kind {
	case unwindtables.AtCFA, unwindtables.CFAPlus:
		return formula{base: fromCFA, offset: recipe.Offset, load: recipe.Kind == unwindtables.AtCFA}
	case unwindtables.RegisterPlus:
		return formula{base: fromRegister, register: stack.Register(recipe.Register), offset: recipe.Offset}
	case unwindtables.AtExpression, unwindtables.ExpressionValue:
		return expressionFormula(recipe.Expression, recipe.Kind == unwindtables.AtExpression)
	}
	return formula{}
}

// expressionFormula spares the evaluator the commonest expressions, of which a signal's frame has eighteen.
func expressionFormula(expression string, load bool) formula {
	const opDeref, opBreg0 = 0x06, 0x70
	code := cursor.Cursor{Data: []byte(expression)}
	f := formula{base: fromRegister, register: stack.Register(code.Byte() - opBreg0), offset: code.SLEB(), load: load}
	simple := !code.More()
	if !simple && !load {
		simple, f.load = code.Byte() == opDeref && !code.More(), true
	}
	if simple && code.Err() == nil && f.register < registerCount {
		return f
	}
	return formula{base: fromExpression, expression: expression, load: load}
}

func (f *formula) isFrom(r stack.Register) bool { return f.base == fromRegister && f.register == r }

func (p *plan) method() stack.Method {
	switch {
	case p.signal && !p.first:
		return stack.BySignalContext
	case p.derived:
		return stack.ByInstructions
	}
	return stack.ByTable
}
