// Package variables reads the parameters and variables of the calls on a stack, as DWARF describes them.
// It does no I/O of its own. What it cannot be sure of, it reports as not known.
package variables

import (
	"errors"
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

// These bound the memory for one process. Past them, further members and variables are left out.
const (
	maxMembersInProcess   = 1 << 20
	maxVariablesInProcess = 2 << 20
)

// ErrBadPointer is what a Process returns for an address at which it had no memory.
var ErrBadPointer = errors.New("address not mapped")

// Process is what variables are read from.
type Process interface {
	// Read fills into, or fails. Any error but ErrBadPointer means that the memory is not to be had.
	Read(address uint64, into []byte) error
	// ModuleAt returns the file with the code at an address, or nil, and how far it lies from the addresses it states.
	ModuleAt(address uint64) (module *Module, bias uint64)
	// FunctionAt returns the name of the function that starts at an address, or "".
	FunctionAt(address uint64) string
}

// Reader reads the variables of one process. The limits are for all its threads together, so use one Reader for them.
type Reader struct {
	Process
	Arguments, Locals bool
	// Skip, unless nil, says which of a thread's frames need no variables.
	Skip               func(frame int) bool
	members, variables int
}

// Fill sets the variables of a thread's symbolized frames. Vectors is the thread's XSAVE area, or nil.
// It returns false if the process has had too many variables.
func (r *Reader) Fill(frames []stack.Frame, vectors []byte) bool {
	t := &thread{Reader: r, frames: frames, vectors: vectors, activations: make([]*activation, len(frames))}
	for i := range frames {
		if r.variables > maxVariablesInProcess {
			return false
		}
		if r.Skip != nil && r.Skip(i) {
			continue
		}
		a := t.activation(i)
		if a == nil {
			continue
		}
		lists := make([][]stack.Variable, a.frame.Location.Depth())
		lists[len(lists)-1] = a.readScope(a.place.scopes[len(a.place.scopes)-1])
		// Inlined calls get theirs only if the names and the DWARF agree on how many there are.
		if len(lists) == len(a.place.scopes) {
			for j := range len(lists) - 1 {
				lists[j] = a.readScope(a.place.scopes[j])
			}
		}
		a.frame.Variables = lists
	}
	return true
}

func (a *activation) readScope(declarations []declaration) []stack.Variable {
	list := []stack.Variable{} // not nil, which stands for a function that is not described
	for i := range declarations {
		d := &declarations[i]
		if d.role == stack.Local && a.Locals || d.role != stack.Local && a.Arguments {
			list = append(list, a.readVariable(d))
		}
	}
	a.variables += len(list)
	return list
}

func (a *activation) readVariable(d *declaration) stack.Variable {
	v := stack.Variable{Role: d.role, Line: d.line, Global: d.global}
	name, t := d.name, d.typ
	if t.kind == stack.VariadicValue {
		v.Value = stack.Value{Name: "...", Type: "...", Kind: t.kind, State: stack.Unavailable, Text: "..."}
		return v
	}
	// A function that is on the stack has not returned.
	held := missing(stack.Unavailable)
	if d.role != stack.ReturnValue {
		held = a.locate(d)
		v.Static = !d.global && d.isStatic()
	}
	// Go lists a variable that has moved to the heap as a pointer named "&x".
	if plain, escaped := strings.CutPrefix(name, "&"); escaped && t.kind == stack.PointerValue {
		name, t, held = plain, t.target(), a.follow(held)
	}
	f := formatter{activation: a}
	v.Value = f.value(t, held, 0)
	v.Name = name
	return v
}
