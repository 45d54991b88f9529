package symbolize

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

// describeAll completes locations that have only an object and an address. It overwrites the slice.
func (f *File) describeAll(locations []*stack.Location, trim bool) {
	locations = slices.DeleteFunc(locations, func(l *stack.Location) bool { return l.Object == f.whole })
	slices.SortFunc(locations, func(a, b *stack.Location) int { return cmp.Compare(a.Address, b.Address) })
	if golang := f.goTable(); golang != nil {
		locations = slices.DeleteFunc(locations, func(l *stack.Location) bool { return describeGo(golang, l) })
		if trim {
			golang.Trim()
		}
	}
	if len(locations) == 0 {
		return
	}
	f.withIndex(func() {
		f.describeNative(locations)
		if trim && f.index.dwarf != nil {
			f.index.dwarf.Trim()
		}
		if trim {
			f.index.haskell.trim()
		}
	})
}

func (f *File) goTable() *pclntab.Table {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.index.searchedForGo {
		f.index.searchedForGo = true
		f.index.golang, _ = pclntab.Open(f.binary)
	}
	return f.index.golang
}

func describeGo(table *pclntab.Table, location *stack.Location) bool {
	function, found := table.FunctionAt(location.Address)
	if found {
		location.Kind, location.FunctionStart, location.FunctionEnd = stack.Go, function.Start, function.End
		location.Lines = table.Lines(function, location.Address)
	}
	return found
}

// describeNative names locations from the symbol tables, and then adds what DWARF knows.
func (f *File) describeNative(locations []*stack.Location) {
	names := nameCache{}
	var inCode []*stack.Location
	var symbols []symbol
	var addresses []uint64
	for _, location := range locations {
		found, isStub := f.stubAt(location.Address)
		var sized bool
		if !isStub {
			if found, sized = f.symbolAt(location.Address); !sized {
				found, _ = f.labelAt(location.Address)
			}
		}
		location.FunctionStart, location.FunctionEnd = found.start, found.end
		if found.name != "" {
			location.Lines = []stack.Line{names.line(found.name)}
		}
		if !isStub {
			f.nameHaskell(location, found, sized)
		}
		if !isStub && f.index.dwarf != nil {
			inCode, symbols, addresses = append(inCode, location), append(symbols, found), append(addresses, location.Address-f.index.bias)
		}
	}
	if len(addresses) > 0 {
		for i, code := range f.index.dwarf.Describe(addresses) {
			if code.Lines != nil {
				f.addSource(inCode[i], symbols[i], code, names)
			}
		}
	}
}

// addSource leaves the machine frame its symbol's name, which is the one that callers know: glibc's malloc is
// __libc_malloc in the source. The exception is C++ or Rust functions that the linker folded into one, where only
// DWARF says whose lines these are.
func (f *File) addSource(location *stack.Location, found symbol, code debuginfo.Code, names nameCache) {
	if location.Kind == stack.Haskell {
		addHaskellSource(location, code)
		return
	}
	outer := &code.Lines[len(code.Lines)-1]
	hasFunction := code.Function != debuginfo.Range{}
	if found.end == 0 && hasFunction {
		location.FunctionStart, location.FunctionEnd = code.Function.Start+f.index.bias, code.Function.End+f.index.bias
	}
	useSymbol := found.name != "" && (!found.aliased || !isMangled(found.name) || !isMangled(outer.SystemName))
	for i := range code.Lines {
		line := &code.Lines[i]
		var name stack.Line
		switch {
		case line == outer && useSymbol:
			name = names.line(found.name)
		case isMangled(line.SystemName) || line.Function == "":
			name = names.line(line.SystemName)
		default:
			name = stack.Line{Function: line.Function, SystemName: cmp.Or(line.SystemName, line.Function)}
		}
		line.Function, line.SystemName = name.Function, name.SystemName
	}
	// An inlined call with no name, as when a dwz file is missing, is no frame to show.
	location.Lines = append(slices.DeleteFunc(code.Lines[:len(code.Lines)-1], func(l stack.Line) bool { return l.Function == "" }), *outer)
}

// nameCache demangles each name once, and has the lines that bear it share its text.
type nameCache map[string][2]string

func (c nameCache) line(systemName string) stack.Line {
	names, known := c[systemName]
	if !known {
		names = [2]string{Demangle(systemName), systemName}
		if strings.HasSuffix(systemName, stubSuffix) {
			names[0] += stubSuffix
		}
		c[systemName] = names
	}
	return stack.Line{Function: names[0], SystemName: names[1]}
}
