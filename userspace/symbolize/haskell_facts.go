package symbolize

import (
	"cmp"
	"path"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/hscode"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxNameless bounds the symbols passed in search of one that names a module.
const maxNameless = 1024

// haskellFacts is what symbols, -g and -finfo-table-map say of one procedure. Any of it may be unknown.
type haskellFacts struct {
	// haskellName is what the compiler calls it.
	haskellName
	symbol string
	// binding is the source binding of this module that its code comes from, such as "parse.go".
	binding string
	// place has the file and the lines.
	place stack.Line
}

func (f *File) haskellFacts(entry, address uint64) (facts haskellFacts) {
	found, sized := f.symbolAt(entry)
	name, isNamed := f.haskellSymbol(found)
	if !sized || !isNamed {
		found = f.internalLabel(entry)
		name, isNamed = parseHaskell(found.name)
	}
	if isNamed {
		facts.haskellName, facts.symbol = name, found.name
	}
	f.addHaskellDWARF(&facts, entry, address)
	if facts.binding == "" || facts.name == "" {
		f.addProvenance(&facts, entry, address)
	}
	return facts
}

// internalLabel returns the label that -fexpose-internal-symbols puts before a procedure's info table, if any.
func (f *File) internalLabel(entry uint64) symbol {
	for _, table := range f.index.tables {
		if i := table.after(entry) - 1; i >= 0 && table.at(i).size == 0 {
			if labelled, ok := f.haskellEvidence().code.FirstFrom(table.at(i).start); ok && labelled == entry {
				return table.best(i)
			}
		}
	}
	return symbol{}
}

func (f *File) addHaskellDWARF(facts *haskellFacts, entry, address uint64) {
	if f.index.dwarf == nil {
		return
	}
	source, ok := f.index.dwarf.HaskellProcedure(entry-f.index.bias, address-f.index.bias)
	if !ok {
		return
	}
	for i := 0; i < len(source.Siblings) && facts.module == ""; i++ {
		sibling, _ := f.symbolAt(source.Siblings[i] + f.index.bias)
		facts.unit, facts.module = f.homeOf(sibling)
	}
	if facts.module == "" {
		around := f.moduleAround(entry)
		facts.unit, facts.module = around.unit, around.module
	}
	facts.place = source.At
	// What was inlined from another module has that one's names.
	if file := source.Entry.File; strings.HasSuffix("/"+file, path.Join("/", source.UnitFile)) || !isHaskellFile(file) {
		if facts.binding = source.Binding; file == source.At.File {
			facts.place.StartLine = source.Entry.Line
		}
	}
}

func (f *File) addProvenance(facts *haskellFacts, entry, address uint64) {
	evidence := f.haskellEvidence()
	p, ok := evidence.provenanceAt(entry)
	if !ok {
		return
	}
	if facts.name == "" {
		facts.haskellName, facts.symbol = parseTableName(p), p.Table
		facts.unit = cmp.Or(facts.unit, p.Unit, "main")
	}
	if facts.binding == "" && isFileOf(p.Module, p.File) {
		facts.binding = p.Label
	}
	if facts.place.Line != 0 {
		return
	}
	facts.place = stack.Line{File: p.File, Line: p.Line, Column: p.Column, StartLine: p.Line}
	if call, ok := evidence.provenanceAt(address); ok && call.File == p.File {
		facts.place.Line, facts.place.Column = call.Line, call.Column
	}
}

// isFileOf tells a module's own source from that of the modules that were inlined into it. Main may be in any file,
// and a file that is not Haskell is one that a preprocessor made the module from.
func isFileOf(module, file string) bool {
	return module == "Main" || !isHaskellFile(file) ||
		strings.HasSuffix("."+strings.ReplaceAll(strings.TrimSuffix(file, path.Ext(file)), "/", "."), "."+module)
}

func isHaskellFile(file string) bool { return path.Ext(file) == ".hs" || path.Ext(file) == ".lhs" }

// topLevelName prefers what the module exports, which is the same in every build, and then the source's name.
func (facts *haskellFacts) topLevelName() string {
	switch {
	case facts.module == "":
		return ""
	case facts.name != "" && !facts.internal:
		return facts.name
	case facts.binding != "" && !isAnonymous(facts.binding):
		return facts.binding
	case isAnonymous(facts.name):
		return ""
	}
	return facts.name
}

// localLines names a local function or a thunk, given the facts of the top-level binding that holds it.
func (facts *haskellFacts) localLines(owner haskellFacts, isFunction bool) (lines []stack.Line, approximate bool) {
	holder, binding := owner.topLevelName(), facts.binding
	// Where it has no better label, -finfo-table-map repeats the local name.
	if binding == facts.name || isAnonymous(binding) || facts.module == "" {
		binding = ""
	}
	root, local, _ := strings.Cut(binding, ".")
	switch {
	case binding == "" && holder == "":
		return nil, false
	case binding == "" && isFunction && facts.name != "" && !isGenerated(facts.name):
		return []stack.Line{facts.line(holder + "." + facts.name)}, false
	case binding == "":
		return []stack.Line{facts.line(holder)}, true
	case strings.HasSuffix(holder, "$c"+root):
		// The source calls every instance's method the same.
		return []stack.Line{facts.line(strings.TrimSuffix(holder+"."+local, "."))}, false
	case holder == "" || derivesFrom(holder, root) || derivesFrom(holder, binding):
		return []stack.Line{facts.line(binding)}, false
	}
	// One binding was inlined into another.
	return []stack.Line{facts.line(binding), owner.line(holder)}, false
}

func (facts *haskellFacts) line(name string) stack.Line {
	line := facts.place
	line.Function, line.SystemName, line.Package = facts.module+"."+name, facts.symbol, packageOf(facts.unit)
	return line
}

// homeOf returns the module in whose code a symbol lies, if it tells.
func (f *File) homeOf(found symbol) (unit, module string) {
	name, ok := f.haskellSymbol(found)
	if !ok || name.copied {
		return "", ""
	}
	return name.unit, strings.TrimPrefix(name.module, ":")
}

// moduleAround returns the module of a procedure that has no symbol. A module's code lies together, so it is known
// between two of its symbols. Before the first of them, it takes a chain of references.
func (f *File) moduleAround(entry uint64) haskellName {
	evidence := f.haskellEvidence()
	home, known := evidence.modules[entry]
	if known {
		return home
	}
	for _, table := range f.index.tables {
		next := table.after(entry)
		before, _ := f.nearestHome(table, next-1, -1)
		after, start := f.nearestHome(table, next, 1)
		if after.module == "" {
			continue
		}
		gap := hscode.Range{Start: evidence.text.Start, End: start}
		if next > 0 {
			gap.Start = table.at(next-1).start + 1
		}
		if before == after || evidence.code.TiedTo(entry, gap) {
			home = after
			break
		}
	}
	if len(evidence.modules) < maxKnownModules {
		evidence.modules[entry] = home
	}
	return home
}

// nearestHome returns the module of the first symbol that names one, from entry i on, unless other code comes first.
func (f *File) nearestHome(table *symbolTable, i, step int) (home haskellName, start uint64) {
	for passed := 0; i >= 0 && i < table.count && passed < maxNameless; i, passed = i+step, passed+1 {
		found := table.best(i)
		if home.unit, home.module = f.homeOf(found); home.module != "" {
			return home, found.start
		}
		if !mayBeHaskell(found.name) || isRuntimeCode(found.name) {
			break
		}
	}
	return haskellName{}, 0
}
