package variables

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// locateInGo finds a variable of a Go function. AfterCall is its location at the frame's return address.
func (a *activation) locateInGo(d *declaration, afterCall []byte) content {
	// Only a function that is growing the stack calls without a frame, and the lists are wrong for that code.
	if !a.frame.Exact && a.frame.CFA == a.frame.SP+pointerSize {
		return missing(stack.Unavailable)
	}
	// An argument that was spilled is listed in its register until a call has destroyed that.
	expression := d.expression
	if d.role == stack.Parameter && len(afterCall) > 0 {
		expression = afterCall
	}
	held := a.evaluate(expression, d.location.Holder(), false)
	if len(held.pieces) > 1 {
		return padded(held, d.typ)
	}
	if a.listsOnePart(d) {
		return missing(stack.Unavailable)
	}
	return a.ifStored(d, held)
}

// listsOnePart recognises an argument on the stack of which the function uses one field. The compiler then gives that
// field's place as if it were that of the whole. Any other list for a struct begins with a piece for each field.
func (a *activation) listsOnePart(d *declaration) bool {
	if d.role != stack.Parameter || d.location.IsExpression() || d.typ.size <= pointerSize || d.typ.kind != stack.StructValue {
		return false
	}
	atEntry := d.location.LocationAt(a.function.start)
	return len(atEntry) > 0 && len(a.evaluate(atEntry, d.location.Holder(), false).pieces) == 1
}

// padded puts the gaps between a struct's fields into a row of pieces, where Go's compiler has left them out.
func padded(held content, t *dataType) content {
	var total uint64
	for _, p := range held.pieces {
		total += p.bits
	}
	if total == 8*t.size {
		return held
	}
	var result []piece
	var end uint64
	rest, steps := held.pieces, 0
	// fit gives the next piece to each field of a type that is not itself a struct.
	var fit func(t *dataType, offset uint64, depth int) bool
	fit = func(t *dataType, offset uint64, depth int) bool {
		if steps++; t.kind == stack.StructValue && depth < maxDepth && steps < maxFields {
			return !slices.ContainsFunc(t.layout().fields, func(f field) bool { return f.typ.size > 0 && !fit(f.typ, offset+f.offset, depth+1) })
		}
		if len(rest) == 0 || rest[0].bits != 8*t.size || offset < end {
			return false
		}
		result = append(result, piece{bits: offset - end, state: stack.OptimisedOut}, rest[0])
		end, rest = offset+rest[0].bits, rest[1:]
		return true
	}
	if !fit(t, 0, 0) || len(result) == 0 {
		return missing(stack.Unavailable)
	}
	return content{pieces: result}
}
