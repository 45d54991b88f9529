package perl

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// callers are the interpreter's functions that only make calls.
var callers = []string{loopSymbol, "Perl_pp_entersub", "Perl_pp_entertry", "Perl_call_sv", "Perl_call_method"}

// stitch hides the interpreter's plumbing. Between script frames that is also all of it that has no name.
func stitch(s *runtimes.Stack, _ runtimes.Options) {
	s.Hide(func(i int, callsScript, calledByScript bool) bool {
		e := &s.Entries[i]
		b := runtimes.BuildIn[*build](e)
		if b == nil || !calledByScript {
			return false
		}
		if name := b.operations()[e.Location.FunctionStart]; name != "" {
			e.FillName(name, &b.renamed)
		}
		if e.Function() == "" {
			return callsScript || b.Resumes(uint64(e.Frame.Offset()))
		}
		return slices.Contains(callers, e.Function())
	})
}

// findOperations names the functions of operations by their stated addresses, since they are not exported from 5.38 on. One that
// serves several operations gets no name.
func findOperations(file *elffile.File) map[uint64]string {
	const maxTableBytes, maxNameBytes = 8 << 10, 24
	table := func(name string) []byte {
		symbol, _ := file.Exports().Find(name)
		return file.Relocated(symbol.Value, min(symbol.Size, maxTableBytes))
	}
	names, functions, found := table("PL_op_name"), table("PL_ppaddr"), map[uint64]string{}
	for at := 0; at+8 <= min(len(names), len(functions)); at += 8 {
		name, _, _ := bytes.Cut(file.Loaded(binary.LittleEndian.Uint64(names[at:]), maxNameBytes), []byte{0})
		address := binary.LittleEndian.Uint64(functions[at:])
		if _, shared := found[address]; shared || address == 0 || len(name) == 0 {
			found[address] = ""
		} else {
			found[address] = "Perl_pp_" + string(name)
		}
	}
	return found
}
