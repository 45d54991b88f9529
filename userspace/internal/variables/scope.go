package variables

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	tagGNUParameterPack dwarf.Tag = 0x4108

	maxBlockDepth   = 64
	maxDeclarations = 4096
)

// place is what is in scope at an address.
type place struct {
	function *function
	// scopes has a list for each inlined call, innermost first, and then one for the function.
	scopes [][]declaration
}

// declaration is a parameter, a variable or a return value.
type declaration struct {
	name   string
	role   stack.Role
	typ    *dataType
	line   int
	global bool
	// symbol is set for a variable that is defined elsewhere.
	symbol             string
	location, constant debuginfo.Value
	// expression is what the location says at the address.
	expression []byte
}

func (d *declaration) isStatic() bool {
	return d.location.IsExpression() && dwarfexpr.IsStatic(d.expression)
}

// placeAt returns nil where no DWARF describes a function.
func (m *Module) placeAt(address uint64) *place {
	p, known := m.places[address]
	if known {
		return p
	}
	if entries := m.dwarf.Scopes(address); len(entries) > 0 {
		p = &place{function: m.functionOf(entries[len(entries)-1])}
		for _, e := range entries {
			p.scopes = append(p.scopes, m.declarationsOf(e, address))
		}
	}
	m.places[address] = p
	return p
}

func (m *Module) declarationsOf(call debuginfo.Entry, address uint64) []declaration {
	var list []declaration
	if m.unitOf(call).language != languageGo {
		list = append(list, declaration{role: stack.ReturnValue, typ: m.typeOf(call)})
	}
	return m.appendDeclarations(list, call, address, 0)
}

// appendDeclarations appends those of a function or a block, and then those of the blocks in it that hold an address.
func (m *Module) appendDeclarations(list []declaration, scope debuginfo.Entry, address uint64, depth int) []declaration {
	var blocks []debuginfo.Entry
	for _, e := range membersOf(scope) {
		switch tag := e.Tag(); {
		case len(list) >= maxDeclarations:
			return list
		case tag == dwarf.TagLexDwarfBlock:
			blocks = append(blocks, e)
		case tag == dwarf.TagUnspecifiedParameters:
			list = append(list, declaration{role: stack.Parameter, typ: &dataType{kind: stack.VariadicValue}})
		default:
			if d := m.declare(e, address); d.role != stack.Local || d.name != "" && !strings.HasPrefix(d.name, "__vla_expr") {
				list = append(list, d)
			}
		}
	}
	for _, block := range blocks {
		holds := slices.ContainsFunc(block.AppendRanges(nil), func(r debuginfo.Range) bool { return r.Holds(address) })
		if holds && depth < maxBlockDepth {
			list = m.appendDeclarations(list, block, address, depth+1)
		}
	}
	return list
}

// membersOf lists a scope in the order of the source. An optimised copy of a function reorders its parameters and
// omits some, so the abstract instance has the say.
func membersOf(scope debuginfo.Entry) []debuginfo.Entry {
	own := ownMembers(scope)
	origin, ok := scope.Value(dwarf.AttrAbstractOrigin).Entry()
	if !ok {
		return own
	}
	members, position := ownMembers(origin), map[debuginfo.Key]int{}
	members = slices.DeleteFunc(members, func(e debuginfo.Entry) bool { return e.Tag() == dwarf.TagLexDwarfBlock })
	for i, e := range members {
		position[e.Key()] = i
	}
	for _, e := range own {
		if abstract, ok := e.Value(dwarf.AttrAbstractOrigin).Entry(); ok {
			if i, listed := position[abstract.Key()]; listed {
				members[i] = e
				continue
			}
		}
		if e.Tag() != dwarf.TagUnspecifiedParameters {
			members = append(members, e)
		}
	}
	return members
}

func ownMembers(scope debuginfo.Entry) (members []debuginfo.Entry) {
	inPack := false
	scope.Walk(func(e debuginfo.Entry, depth int) bool {
		if depth == 1 {
			inPack = e.Tag() == tagGNUParameterPack
		}
		switch e.Tag() {
		case dwarf.TagFormalParameter, dwarf.TagVariable, dwarf.TagUnspecifiedParameters, dwarf.TagLexDwarfBlock:
			if depth == 1 || depth == 2 && inPack {
				members = append(members, e)
			}
		}
		return len(members) < maxDeclarations
	})
	return members
}

func (m *Module) declare(e debuginfo.Entry, address uint64) declaration {
	d := declaration{
		name: sourceName(e), role: stack.Local, typ: m.typeOf(e),
		line: int(uint32(e.Inherited(dwarf.AttrDeclLine).Number)), global: flag(e, dwarf.AttrExternal),
		location: e.Inherited(dwarf.AttrLocation), constant: e.Inherited(dwarf.AttrConstValue),
	}
	d.expression = d.location.LocationAt(address)
	if d.global && !d.location.Present() {
		d.symbol = symbolName(e)
	}
	if e.Tag() == dwarf.TagFormalParameter {
		if d.role = stack.Parameter; flag(e, dwarf.AttrVarParam) && m.unitOf(e).language == languageGo {
			d.role = stack.ReturnValue
		}
	}
	return d
}
