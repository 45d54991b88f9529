package symbolize

import (
	"encoding/binary"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxHaskellGap is above the largest module that exports a single name.
	maxHaskellGap = 4 << 20
	// maxNameless bounds the labels passed in search of an owner.
	maxNameless = 1024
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
	line, parsed := f.haskellLine(found)
	if exact := line.Function != "" && (sized || parsed.internal) && !isAnonymous(parsed); !exact {
		isSlowEntry := strings.HasSuffix(found.name, "_slow")
		if found, line = f.ownerOf(address); line.Function == "" {
			return
		}
		location.Approximate = !isSlowEntry
	}
	location.Kind, location.FunctionStart, location.FunctionEnd = stack.Haskell, found.start, found.end
	location.Lines = []stack.Line{line}
}

func mayBeHaskell(name string) bool {
	name = strings.TrimSuffix(name, "$def")
	return strings.HasSuffix(name, "_info") || strings.HasSuffix(name, "_slow") || isRuntimeCode(name)
}

func isRuntimeCode(name string) bool { return strings.HasPrefix(strings.TrimLeft(name, "_"), "stg_") }

// isAnonymous knows the name that GHC gives to every argument that it turns into a closure.
func isAnonymous(name haskellName) bool { return name.internal && name.name == "sat" }

// haskellLine returns a line with no function for a symbol that is not GHC's.
func (f *File) haskellLine(found symbol) (stack.Line, haskellName) {
	if name := strings.TrimSuffix(found.name, "$def"); isRuntimeCode(name) {
		// A primitive, such as takeMVar#, is worth a name that programmers know.
		if primitive, ok := zDecode(strings.TrimPrefix(name, "stg_")); ok && strings.HasSuffix(primitive, "#") {
			name = primitive
		}
		return stack.Line{Function: name, SystemName: found.name, Package: "rts"}, haskellName{}
	}
	parsed, ok := parseHaskell(found.name)
	if !ok || parsed.slow || !parsed.internal && !f.followsInfoTable(found.start) {
		return stack.Line{}, haskellName{}
	}
	return stack.Line{Function: parsed.module + "." + parsed.name, SystemName: found.name, Package: packageOf(parsed.unit)}, parsed
}

// followsInfoTable keeps C functions with names like SSL_get_info out: a closure type lies before Haskell's code.
func (f *File) followsInfoTable(address uint64) bool {
	const typeBefore, types = 8, 80
	offset, loaded := f.binary.OffsetOf(address - typeBefore)
	table, err := f.binary.Bytes(offset, typeBefore)
	return loaded && err == nil && binary.LittleEndian.Uint32(table)-1 < types
}

// ownerOf names code between symbols by the next one: GHC puts a function's thunks and lambdas just before it, and
// gives them no symbols. The bounds that it returns are the gap's.
func (f *File) ownerOf(address uint64) (gap symbol, line stack.Line) {
	for _, table := range f.index.tables {
		next := table.after(address)
		if next == len(table.entries) {
			continue
		}
		gap.start, gap.end = address, table.entries[next].start
		if next > 0 {
			before := table.entries[next-1]
			if gap.start = before.start + uint64(before.size); gap.start > address {
				gap.start = before.start
			}
		}
		for i := next; i < min(len(table.entries), next+maxNameless) && table.entries[i].start-address < maxHaskellGap; i++ {
			owner := table.best(i)
			if !mayBeHaskell(owner.name) {
				break
			}
			if line, parsed := f.haskellLine(owner); line.Function != "" && !isAnonymous(parsed) {
				return gap, line
			}
		}
	}
	return symbol{}, stack.Line{}
}

// addHaskellSource adds what a build with -g knows: the line, and the binding that code without a symbol came from.
func (f *File) addHaskellSource(location *stack.Location, code debuginfo.Code) {
	line, source := &location.Lines[0], code.Lines[len(code.Lines)-1]
	line.File, line.Line, line.Column = source.File, source.Line, source.Column
	owner, isUsers := parseHaskell(line.SystemName)
	if !location.Approximate || !isUsers || source.Function == "" {
		return
	}
	location.FunctionStart, location.FunctionEnd = code.Function.Start+f.index.bias, code.Function.End+f.index.bias
	if !isBlockID(source) {
		location.Approximate = false
		line.Function, line.SystemName = owner.module+"."+source.Function, source.SystemName
	}
}

// isBlockID recognises what GHC writes for a procedure that comes from no binding: a unique such as "c4lQ", about as
// long as the one in the procedure's label.
func isBlockID(source stack.Line) bool {
	id := source.Function
	unique, _, _ := strings.Cut(source.SystemName, "_")
	return id[0] == 'c' && len(id) >= len(unique) && len(id) <= len(unique)+1 &&
		strings.Trim(id, "abcdefghijklmnopqrstuvwxyz") != "" && !strings.ContainsAny(id, "._'")
}
