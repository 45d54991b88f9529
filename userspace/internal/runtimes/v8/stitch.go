package v8

import (
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// plumbing holds how the names begin of the builtins and the C++ that only make calls.
var plumbing = []string{
	"Builtins_CEntry", "Builtins_Interpreter", "Builtins_Baseline", "Builtins_Call", "Builtins_Construct", "Builtins_JSConstructStub",
	"Builtins_JSEntry", "Builtins_JSBuiltinsConstructStub", "Builtins_Adaptor",
	"v8::internal::(anonymous namespace)::Invoke", "v8::internal::Execution::",
}

// stitch hides the builtins that lead from one function to another. Those at the leaf are work, such as a look-up of a
// property, unless they are the interpreter itself.
func stitch(s *runtimes.Stack, _ runtimes.Options) {
	leaf := slices.IndexFunc(s.Entries, func(e runtimes.Entry) bool { return e.Frame.Kind() == source.InScript })
	if leaf < 0 {
		return
	}
	kept := s.Entries[:0]
	for i, e := range s.Entries {
		if b := runtimes.BuildIn[*build](&e); b == nil || !b.isPlumbing(&e, i > leaf) {
			kept = append(kept, e)
		}
	}
	s.Entries = kept
}

func (b *build) isPlumbing(e *runtimes.Entry, callsScript bool) bool {
	isBuiltin := b.isBuiltin(uint64(e.Frame.Offset()))
	if lines := e.Location.Lines; len(lines) > 0 && (!isBuiltin || !callsScript) {
		name := lines[len(lines)-1].Function
		return isBuiltin && strings.HasSuffix(name, "Handler") || slices.ContainsFunc(plumbing, func(start string) bool { return strings.HasPrefix(name, start) })
	}
	return isBuiltin && callsScript
}
