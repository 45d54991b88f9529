package symbolize

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/internal/hscode"
	"github.com/stackweave/stackweave/userspace/stack"
)

// nameHaskell names a location if it is in Haskell code. Found is the symbol, sized or not, or the bare bounds that
// native code would get.
func (f *File) nameHaskell(location *stack.Location, found symbol, sized bool) {
	address := location.Address
	if sized && !mayBeHaskell(found.name) || !sized && found.name == "" && found.end != 0 {
		return
	}
	if _, _, hasCFI := f.frameBounds(address); hasCFI {
		return
	}
	name, isNamed := f.haskellSymbol(found)
	procedure := hscode.Procedure{Entry: found.start, End: found.end, Kind: hscode.TopLevel}
	switch {
	case sized && isRuntimeCode(found.name):
		location.Kind, location.Lines = stack.Haskell, []stack.Line{runtimeLine(found.name)}
		return
	case isNamed && sized && !name.slow:
	default:
		inCode, ok := f.haskellEvidence().code.At(address)
		ok = ok && f.linksHaskell()
		if ok && inCode.Kind != hscode.Bare {
			procedure = inCode
			break
		}
		if isNamed && name.slow {
			location.Kind, location.Lines = stack.Haskell, []stack.Line{(&haskellFacts{haskellName: name, symbol: found.name}).line(name.name)}
		} else if ok && found.name == "" {
			location.FunctionStart, location.FunctionEnd = inCode.Entry, inCode.End
		}
		return
	}
	location.Kind, location.FunctionStart, location.FunctionEnd = stack.Haskell, procedure.Entry, procedure.End
	location.Lines, location.Approximate = f.haskellLines(procedure, max(address, procedure.Entry))
}

func mayBeHaskell(name string) bool {
	name = strings.TrimSuffix(name, "$def")
	return strings.HasSuffix(name, "_info") || strings.HasSuffix(name, "_slow") || isRuntimeCode(name)
}

func isRuntimeCode(name string) bool { return strings.HasPrefix(strings.TrimLeft(name, "_"), "stg_") }

func runtimeLine(symbol string) stack.Line {
	name := strings.TrimSuffix(symbol, "$def")
	// A primitive, such as takeMVar#, is worth a name that programmers know.
	if primitive, ok := zDecode(strings.TrimPrefix(name, "stg_")); ok && strings.HasSuffix(primitive, "#") {
		name = primitive
	}
	return stack.Line{Function: name, SystemName: symbol, Package: "rts"}
}

// haskellSymbol takes a symbol apart, if it is one of GHC's for the code of a module.
func (f *File) haskellSymbol(found symbol) (haskellName, bool) {
	parsed, ok := parseHaskell(found.name)
	return parsed, ok && (parsed.internal || parsed.slow || f.followsInfoTable(found.start))
}

// followsInfoTable keeps C functions with names like SSL_get_info out: a closure type lies before Haskell's code.
func (f *File) followsInfoTable(address uint64) bool {
	const typeBefore, types = 8, 80
	offset, loaded := f.binary.OffsetOf(address - typeBefore)
	table, err := f.binary.Bytes(offset, typeBefore)
	return loaded && err == nil && binary.LittleEndian.Uint32(table)-1 < types
}

// haskellLines names an address in a procedure. It is approximate if the name is only that of the procedure's owner.
func (f *File) haskellLines(p hscode.Procedure, address uint64) (lines []stack.Line, approximate bool) {
	own := f.haskellFacts(p.Entry, address)
	var owner haskellFacts
	if p.Kind == hscode.Function || p.Kind == hscode.Thunk {
		entry, found := f.haskellEvidence().code.Owner(p)
		if found {
			owner = f.haskellFacts(entry, entry)
			own.unit, own.module = cmp.Or(own.unit, owner.unit), cmp.Or(own.module, owner.module)
		}
		lines, approximate = own.localLines(owner, p.Kind == hscode.Function)
	} else if name := own.topLevelName(); name != "" {
		lines = []stack.Line{own.line(name)}
	}
	if lines != nil {
		return lines, approximate
	}
	if own.module == "" {
		own.haskellName = f.moduleAround(p.Entry)
	}
	if own.module == "" {
		return nil, false
	}
	line := own.line("")
	line.Function = fmt.Sprintf("%s+%#x", own.module, p.Entry)
	return []stack.Line{line}, false
}

// isHaskellPlace reports whether a location that has a name has only that of its module.
func isHaskellPlace(location *stack.Location) bool {
	return location.Kind == stack.Haskell && strings.Contains(location.Lines[0].Function, "+0x")
}

// addHaskellSource adds the line to the runtime's own code, where that was built with -g.
func addHaskellSource(location *stack.Location, code debuginfo.Code) {
	if len(location.Lines) == 1 && isRuntimeCode(location.Lines[0].SystemName) {
		line, source := &location.Lines[0], code.Lines[len(code.Lines)-1]
		line.File, line.Line, line.Column = source.File, source.Line, source.Column
	}
}
