package variables

import (
	"debug/dwarf"
	"debug/elf"
	"slices"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
)

// What DWARF 5 made standard, as GCC wrote it before.
const (
	tagGNUCallSite          dwarf.Tag  = 0x4109
	tagGNUCallSiteParameter dwarf.Tag  = 0x410a
	attrGNUCallValue        dwarf.Attr = 0x2111
	attrGNUCallDataValue    dwarf.Attr = 0x2112
	attrGNUCallTarget       dwarf.Attr = 0x2113
	attrGNUTailCall         dwarf.Attr = 0x2115
)

const (
	// maxNesting is how many callers can hand a value on.
	maxNesting = 4096
	// maxTailCalls bounds the search for the tail calls between a call and the frame that it led to.
	maxTailCalls = 256
)

// function is one copy of a function's code.
type function struct {
	module *Module
	unit   *unit
	entry  debuginfo.Entry
	start  uint64
	// calls is indexed by return address. It is nil until the call sites have been read.
	calls     map[uint64]*callSite
	tailCalls []*callSite
}

// callSite is a call instruction, and what the compiler knows it to pass.
type callSite struct {
	entry     debuginfo.Entry
	arguments []argument
	read      bool
}

// argument is passed in a register or, if indirect, in what the register points to.
type argument struct {
	register             uint64
	inRegister, indirect bool
	// parameter is set for one that the optimiser removed from the call.
	parameter debuginfo.Key
	value     []byte
}

func (m *Module) functionOf(e debuginfo.Entry) *function {
	f := m.functions[e.Key()]
	if f == nil {
		f = &function{module: m, unit: m.unitOf(e), entry: e}
		if ranges := e.AppendRanges(nil); len(ranges) > 0 {
			f.start = ranges[0].Start
		}
		m.functions[e.Key()] = f
	}
	return f
}

// functionAt returns the function that starts at an address, or nil.
func (m *Module) functionAt(address uint64) *function {
	if p := m.placeAt(address); p != nil && p.function.start == address {
		return p.function
	}
	return nil
}

func (f *function) readCalls() {
	if f.calls != nil {
		return
	}
	f.calls = map[uint64]*callSite{}
	f.entry.Walk(func(e debuginfo.Entry, _ int) bool {
		if e.Tag() != dwarf.TagCallSite && e.Tag() != tagGNUCallSite {
			return true
		}
		if either(e, dwarf.AttrCallTailCall, attrGNUTailCall).Number != 0 {
			f.tailCalls = append(f.tailCalls, &callSite{entry: e})
		} else if pc, ok := either(e, dwarf.AttrCallReturnPC, dwarf.AttrLowpc).Address(); ok {
			f.calls[pc] = &callSite{entry: e}
		}
		return true
	})
}

func (s *callSite) readArguments() {
	if s.read {
		return
	}
	s.read = true
	for e := range s.entry.Children() {
		if e.Tag() != dwarf.TagCallSiteParameter && e.Tag() != tagGNUCallSiteParameter {
			continue
		}
		given := argument{value: either(e, dwarf.AttrCallValue, attrGNUCallValue).Bytes}
		given.register, _, given.inRegister = dwarfexpr.RegisterOf(e.Value(dwarf.AttrLocation).Bytes)
		if parameter, ok := either(e, dwarf.AttrCallParameter, dwarf.AttrAbstractOrigin).Entry(); ok {
			given.parameter = parameter.Key()
		}
		pointee := either(e, dwarf.AttrCallDataValue, attrGNUCallDataValue).Bytes
		s.arguments = append(s.arguments, given, argument{register: given.register, inRegister: given.inRegister, indirect: true, value: pointee})
	}
}

// callee returns the function that a direct call in a module names, looking in a second module too.
// It is nil for one that neither describes.
func (s *callSite) callee(from, other *Module) (callee *function, direct bool) {
	origin, direct := either(s.entry, dwarf.AttrCallOrigin, dwarf.AttrAbstractOrigin).Entry()
	if !direct {
		return nil, false
	}
	if len(origin.AppendRanges(nil)) > 0 {
		return from.functionOf(origin), true
	}
	name := symbolName(origin)
	for _, m := range [...]*Module{from, other} {
		symbols := m.symbolsNamed(name)
		for _, symbol := range symbols {
			// Several files can each have a static function of this name.
			f := m.functionAt(symbol.Value)
			if f != nil && (len(symbols) == 1 || elf.ST_BIND(symbol.Info) != elf.STB_LOCAL || f.unit == from.unitOf(s.entry)) {
				return f, true
			}
		}
	}
	return nil, true
}

// entryValue returns what a register, or what it pointed to, held when the function was entered.
func (a *activation) entryValue(expression []byte) (uint64, error) {
	register, indirect, ok := dwarfexpr.RegisterOf(expression)
	if !ok {
		return 0, errOptimisedOut
	}
	return a.passed(func(given *argument) bool {
		return given.inRegister && given.register == register && given.indirect == indirect
	})
}

// passed works an argument out again in the caller.
func (a *activation) passed(wanted func(*argument) bool) (uint64, error) {
	if a.findCaller(); a.site == nil || a.nesting >= maxNesting {
		return 0, errOptimisedOut
	}
	a.site.readArguments()
	for i := range a.site.arguments {
		given := &a.site.arguments[i]
		if !wanted(given) || len(given.value) == 0 {
			continue
		}
		result, known := a.entryValues[given]
		if !known {
			a.nesting++
			result.value, result.err = dwarfexpr.Value(given.value, a.caller.context(a.site.entry, a.caller.function.unit.byGCC))
			a.nesting--
			if result.err != nil {
				result.err = errOptimisedOut // and not a chain of wrappers as long as the stack
			}
			if a.entryValues == nil {
				a.entryValues = map[*argument]outcome{}
			}
			a.entryValues[given] = result
		}
		return result.value, result.err
	}
	return 0, errOptimisedOut
}

// findCaller finds the call that entered the function. The caller's frame shows a call, but that may have gone to
// another function, which left no frame because it ended in a tail call.
func (a *activation) findCaller() {
	if a.sought {
		return
	}
	a.sought = true
	caller := a.activation(a.index + 1)
	if caller == nil || caller.frame.Exact {
		return
	}
	caller.function.readCalls()
	site := caller.function.calls[caller.frame.PC-caller.bias]
	if site == nil {
		return
	}
	called, direct := site.callee(caller.function.module, a.function.module)
	if !direct {
		called = caller.indirectCallee(site)
	}
	search := tailSearch{goal: a.function}
	if called == nil || !search.from(called) || !search.found {
		return
	}
	for _, step := range search.route {
		gone := &activation{thread: a.thread, function: step.function, bias: a.bias, sought: true, caller: caller, site: site}
		if step.function.module != a.function.module {
			gone.bias = caller.bias
			if step.function.module != caller.function.module {
				return
			}
		}
		caller, site = gone, step.site
	}
	a.caller, a.site = caller, site
}

func (a *activation) indirectCallee(site *callSite) *function {
	if a.nesting >= maxNesting {
		return nil
	}
	a.nesting++
	address, err := dwarfexpr.Value(either(site.entry, dwarf.AttrCallTarget, attrGNUCallTarget).Bytes, a.context(site.entry, false))
	a.nesting--
	if module, bias := a.ModuleAt(address); err == nil && module != nil {
		return module.functionAt(address - bias)
	}
	return nil
}

// tailSearch looks for the only way in which tail calls can lead to a function.
type tailSearch struct {
	goal        *function
	path, route []tailCall
	found       bool
	steps       int
}

type tailCall struct {
	function *function
	site     *callSite
}

// from fails if there may be a second way. A cycle runs into the limit.
func (s *tailSearch) from(f *function) bool {
	if f == s.goal {
		if s.found {
			return false
		}
		s.found, s.route = true, slices.Clone(s.path)
	}
	f.readCalls()
	for _, site := range f.tailCalls {
		callee, direct := site.callee(f.module, s.goal.module)
		if s.steps++; !direct || s.steps > maxTailCalls {
			return false
		}
		s.path = append(s.path, tailCall{f, site})
		if callee != nil && !s.from(callee) {
			return false
		}
		s.path = s.path[:len(s.path)-1]
	}
	return true
}
