package v8

import (
	"encoding/binary"
	"errors"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const maxInlined = 4096

// definition is a function as its script defines it.
type definition struct {
	// line has all but the place of a frame. A function with no name to show has no Function.
	line   stack.Line
	script *script
}

// lineAt takes an offset in the script. One that is not known gives the function's first line.
func (d *definition) lineAt(offset int) stack.Line {
	line := d.line
	if at := d.script.placeOf(offset); offset >= 0 && at.line != 0 && at.file == line.File {
		line.Line, line.Column = at.line, at.column
	}
	return line
}

// regExp is the code of any regular expression.
var regExp = runtimes.Fixed{Location: &stack.Location{Kind: stack.Script, Lines: []stack.Line{{Function: "<regular expression>"}}}}

// unoptimised is a function whose frames stand at an offset in its bytecode, or in its baseline code.
type unoptimised struct {
	*definition
	positions positionTable
	baseline  baselineTable
	// firstBytecode is what the interpreter adds to an offset.
	firstBytecode int
}

func (u *unoptimised) Bytes() int {
	return len(u.line.Function) + len(u.positions.bytes) + len(u.baseline.steps) + len(u.baseline.bytecode)
}

func (u *unoptimised) Locate(position uint32) *stack.Location {
	if u.line.Function == "" {
		return nil
	}
	bytecode := int(position) - u.firstBytecode
	if position&inBaseline != 0 {
		bytecode = u.baseline.bytecodeAt(int(position &^ inBaseline))
	}
	return &stack.Location{Kind: stack.Script, Lines: []stack.Line{u.lineAt(u.positions.at(bytecode).offset())}}
}

// optimised is the code of Maglev or TurboFan.
type optimised struct {
	outer     *definition
	inlined   []*definition
	inlinings []byte
	positions positionTable
	calls     map[int]sourcePosition
}

func (o *optimised) Bytes() int {
	const definitionBytes, callBytes = 16, 32 // the definition itself is charged to its script, as a rule
	return definitionBytes*cap(o.inlined) + len(o.inlinings) + len(o.positions.bytes) + callBytes*len(o.calls)
}

func (o *optimised) Locate(position uint32) *stack.Location {
	const inliningBytes = 16 // a position, and an index among the inlined functions
	location := &stack.Location{Kind: stack.Script}
	at, isCall := o.calls[int(position)]
	if !isCall {
		at = o.positions.at(int(position))
	}
	// A function is inlined after its caller is, so the numbers fall.
	for limit := len(o.inlinings) / inliningBytes; at.inlining() >= 0; {
		if at.inlining() >= limit {
			location.Lines, at = nil, 0
			break
		}
		limit = at.inlining()
		inlining := o.inlinings[limit*inliningBytes:]
		switch index := int(int32(binary.LittleEndian.Uint32(inlining[word:]))); {
		case index == -1:
			location.Lines = append(location.Lines, o.outer.lineAt(at.offset()))
		case index < 0 || index >= len(o.inlined):
			location.Lines = append(location.Lines, stack.Line{})
		case o.inlined[index].line.Function != "":
			location.Lines = append(location.Lines, o.inlined[index].lineAt(at.offset()))
		}
		at = sourcePosition(binary.LittleEndian.Uint64(inlining))
	}
	location.Lines = append(location.Lines, o.outer.lineAt(at.offset()))
	return location
}

// ReadCode checks the print before and after, since the collector may move what is read from the live process.
func (b *build) ReadCode(in *runtimes.Instance, id source.CodeID) (runtimes.Code, error) {
	h, address := b.heap(in.Memory), id.Address&^idMask
	var code runtimes.Code
	switch id.Address & idMask {
	case regExpID:
		return regExp, nil
	case functionID:
		if found := h.openShared(address + 1); h.require(found.print == id.Print) {
			code = h.readUnoptimised(in, found)
			h.require(h.openShared(address+1) == found)
		}
	case optimisedID:
		if found := h.openCode(address); h.require(found.kind > b.BaselineKind && found.print == id.Print) {
			code = h.readOptimised(in, found)
			h.require(*h.openCode(address) == *found)
		}
	}
	if !h.require(code != nil) {
		return nil, errors.Join(errGone, h.Err)
	}
	return code, nil
}

func (h *heap) readUnoptimised(in *runtimes.Instance, function shared) *unoptimised {
	u := &unoptimised{definition: h.readDefinition(in, function.object), firstBytecode: int(h.BytecodeHeader) - 1}
	// Without the tables a frame still has its name.
	h, bytecode := h.apart(), function.data
	if h.typeOf(bytecode) == h.CodeType {
		bytecode = h.field(function.data, h.CodeData)
		steps, _ := h.bytes(h.field(function.data, h.CodePositions), elements)
		instructions, _ := h.bytes(bytecode, h.BytecodeHeader)
		u.baseline = baselineTable{steps, instructions, h.bytecodeSizes()}
	}
	// V8 makes a function's table only when it first needs it, as for an exception or to optimise it.
	if h.typeOf(bytecode) == h.BytecodeType {
		const oddballType = 131
		if table := h.field(bytecode, h.BytecodePositions); isObject(table) && h.typeOf(table) != oddballType {
			u.positions = h.readPositions(table)
		}
	}
	return u
}

func (h *heap) readPositions(array uint64) positionTable {
	bytes, whole := h.bytes(array, elements)
	return positionTable{bytes: bytes, isCut: !whole, isFlagged: h.flaggedPositions}
}

func (h *heap) readOptimised(in *runtimes.Instance, code *compiled) *optimised {
	o := &optimised{outer: h.readDefinition(in, code.shared), positions: h.readPositions(h.field(code.object, h.CodePositions))}
	o.inlinings, _ = h.bytes(h.field(code.data, h.DeoptInlinings), elements)
	if h.hasExits(code) {
		o.calls = h.apart().readCalls(code)
	}
	literals := h.field(code.data, h.DeoptLiterals)
	count := max(0, min(h.integer(code.data, h.DeoptCount), maxInlined))
	o.inlined = make([]*definition, 0, count)
	for i := range count {
		const weak = 2
		own := h.apart()
		inlined := own.readDefinition(in, own.field(literals, uint16(elements+word*i))&^weak)
		if own.Err != nil {
			break
		}
		o.inlined = append(o.inlined, inlined)
	}
	return o
}

// readDefinition reads a SharedFunctionInfo.
func (h *heap) readDefinition(in *runtimes.Instance, object uint64) *definition {
	if !h.require(h.typeOf(object) == h.SharedType) {
		return new(definition)
	}
	own, inferred, start := "", "", -1
	if scope := h.field(object, h.SharedName); h.typeOf(scope) == h.ScopeType {
		own, inferred, start = h.readScope(scope)
	} else {
		own = h.name(scope)
	}
	script := h.field(object, h.SharedScript)
	if h.typeOf(script) == h.debugInfoType {
		script = h.field(script, debugInfoScript)
	}
	if h.typeOf(script) != h.ScriptType {
		return &definition{line: stack.Line{Function: own}}
	}
	return h.readScript(in, script).define(own, inferred, start)
}

// readScope returns a function's name, the one that V8 has inferred for it, and where it starts in its script. The
// first follows the names and the flags of its variables, then come a slot, the second, and in older versions the third.
func (h *heap) readScope(scope uint64) (own, inferred string, start int) {
	locals := uint64(uint32(h.integer(scope, scopeLocals)))
	after := scope + uint64(h.ScopeVariables) + word*(1+locals)
	if locals < inlinedLocalNames {
		after += word * (locals - 1)
	}
	own, third := h.name(h.field(after, 0)), h.field(after, 2*word)
	if own == "" {
		inferred = h.name(third)
	}
	switch {
	case h.ScopeVariables > scopeLocals+word:
		start = h.integer(scope, scopeLocals+word)
	case isObject(third):
		start = h.integer(after, 3*word)
	default:
		start = int(int32(third >> 32))
	}
	return own, inferred, start
}
