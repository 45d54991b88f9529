package python

import (
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The interpreter's functions, by how their names begin, less any leading underscores.
var (
	callers = []string{
		"PyEval_EvalFrame", "PyEval_Vector", "PyEval_EvalCode", "PyObject_Call", "PyObject_Vectorcall", "PyObject_FastCall",
		"PyObject_MakeTpCall", "PyVectorcall_", "PyFunction_Vectorcall", "PyCFunction_Call", "Py_VectorCall", "Py_Builtin",
		"PyCallMethodDescriptor", "TAIL_CALL_", "call_function", "cfunction_", "do_call_core", "function_code_fastcall",
		"method_vectorcall", "vectorcall_",
	}
	collectors = []string{"gc_collect", "collect", "PyGC_Collect", "Py_RunGC"}
)

func isNamed(e *runtimes.Entry, prefixes ...string) bool {
	return runtimes.BeginsWithAny(strings.TrimLeft(e.Function(), "_"), prefixes...)
}

// stitch hides the interpreter's plumbing. It looks at each stretch of frames in the interpreter's file.
func stitch(s *runtimes.Stack, _ runtimes.Options) {
	leaf, root := s.Scripts()
	if leaf < 0 {
		return
	}
	for start := 0; start < len(s.Entries); start++ {
		b, end := runtimes.BuildIn[*build](&s.Entries[start]), start
		if b == nil {
			continue
		}
		for end < len(s.Entries) && runtimes.BuildIn[*build](&s.Entries[end]) == b {
			end++
		}
		stretch := s.Entries[start:end]
		switch {
		case start > root:
			hideCallers(stretch)
		case start > leaf:
			b.hideBetween(stretch)
		default:
			b.hideBefore(stretch, start > 0 && isExtension(s.Entries[start-1].Location))
		}
		start = end - 1
	}
	s.Entries = slices.DeleteFunc(s.Entries, func(e runtimes.Entry) bool { return e.Location == nil })
}

func hideCallers(stretch []runtimes.Entry) {
	for i := range stretch {
		if e := &stretch[i]; e.Location != nil && isNamed(e, callers...) {
			e.Location = nil
		}
	}
}

// hideBetween is for frames that lead from Python to Python. Built-in functions stay, with their callees that have
// names of their own, and so does the collector.
func (b *build) hideBetween(stretch []runtimes.Entry) {
	inBuiltin := false
	for i := range slices.Backward(stretch) {
		e := &stretch[i]
		if b.takeBuiltin(e) {
			inBuiltin = true
			continue
		}
		inBuiltin = inBuiltin && !isNamed(e, callers...) && !isNamed(e, "Py")
		if !isNamed(e, collectors...) && (!inBuiltin || len(e.Location.Lines) == 0) {
			e.Location = nil
		}
	}
}

// hideBefore is for the frames after the last of Python's. Those on the way to a built-in function or an extension
// are plumbing. Others are work, such as a look-up in a dictionary.
func (b *build) hideBefore(stretch []runtimes.Entry, callsExtension bool) {
	builtin := -1
	for i := range stretch {
		if b.takeBuiltin(&stretch[i]) {
			builtin = i
		}
	}
	if builtin >= 0 || callsExtension {
		for i := len(stretch) - 1; i > builtin && !isNamed(&stretch[i], collectors...); i-- {
			stretch[i].Location = nil
		}
	}
	hideCallers(stretch)
}

func isExtension(location *stack.Location) bool {
	return location != nil && location.Object != nil &&
		(strings.Contains(location.Object.Path, ".cpython-") || strings.Contains(location.Object.Path, ".abi3."))
}

// takeBuiltin reports whether a frame is in a built-in function. If it has no symbol, it gets its name in Python.
func (b *build) takeBuiltin(e *runtimes.Entry) bool {
	name, isBuiltin := b.builtins()[e.Location.FunctionStart]
	if name != "" {
		e.FillName(name, &b.renamed)
	}
	// The table has neither the cold part of a function, nor one to which Argument Clinic's wrapper jumps.
	return isBuiltin || strings.HasPrefix(e.Function(), "builtin_")
}
