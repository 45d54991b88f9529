package unwind

import (
	"errors"
	"weak"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxCached keeps a cache to about 3 MB.
const maxCached = 8192

// Cache keeps what walks have looked up in files, and does not keep the files alive. The zero value is ready to use.
// It must not be used by two walks at once.
type Cache struct {
	plans map[question]*plan
	calls map[question]bool
}

type question struct {
	file   weak.Pointer[unwindtables.File]
	offset uint64
	source source
}

// source says where a plan comes from. The instructions tell different things about a return address and an exact one.
type source uint64

const (
	fromTable source = iota
	fromInstructions
	fromExactInstruction
)

// plan is a row, cut down to the registers that it changes.
type plan struct {
	// failure is set where there is no row.
	failure stack.Reason
	cfa     unwindtables.Recipe
	changes []change
	rule    unwindtables.Rule

	first, signal, derived bool
}

type change struct {
	unwindtables.Recipe
	target stack.Register
}

func newPlan(row unwindtables.Row, err error) *plan {
	switch {
	case errors.Is(err, unwindtables.ErrNoRow):
		return &plan{failure: stack.NoUnwindInfo}
	case err != nil:
		return &plan{failure: stack.BadUnwindInfo}
	}
	p := &plan{cfa: row.CFA, rule: row.Rule(), signal: row.Signal, derived: row.Derived}
	p.first = row.Registers[stack.RIP].Kind == unwindtables.Undefined
	changes := make([]change, 0, registerCount)
	for r, recipe := range row.Registers {
		if recipe.Kind != unwindtables.Unchanged {
			changes = append(changes, change{recipe, stack.Register(r)})
		}
	}
	p.changes = append(p.changes, changes...)
	return p
}

// stated returns the plan that the file gives for a site.
func (c *Cache) stated(in *code, site uint64) *plan {
	offset := in.offset(site)
	return remember(&c.plans, question{in.file, offset, fromTable}, func() *plan { return newPlan(in.Tables.RowAt(offset)) })
}

// derived returns the plan that the instructions around a site imply.
func (c *Cache) derived(in *code, site uint64, exact bool) *plan {
	q := question{in.file, in.offset(site), fromInstructions}
	if exact {
		q.source = fromExactInstruction
	}
	return remember(&c.plans, q, func() *plan { return newPlan(in.Tables.Derive(q.offset, exact)) })
}

func (c *Cache) followsCall(in *code, address uint64) bool {
	offset := in.offset(address)
	return remember(&c.calls, question{file: in.file, offset: offset}, func() bool { return in.Tables.FollowsCall(offset) })
}

func remember[T any](answers *map[question]T, q question, answer func() T) T {
	value, ok := (*answers)[q]
	if !ok {
		if *answers == nil || len(*answers) >= maxCached {
			*answers = map[question]T{}
		}
		value = answer()
		(*answers)[q] = value
	}
	return value
}
