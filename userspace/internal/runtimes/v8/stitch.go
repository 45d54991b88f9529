package v8

import (
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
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
	leaf, _ := s.Scripts()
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
	if name := e.Function(); name != "" && (!isBuiltin || !callsScript) {
		return isBuiltin && strings.HasSuffix(name, "Handler") || runtimes.BeginsWithAny(name, plumbing...)
	}
	return isBuiltin && callsScript
}
