// Package perl reads Perl 5.36 to 5.42 as it is shipped. bpf/runtime/perl walks the same chain in the kernel.
package perl

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// Runtime is Perl.
var Runtime = runtimes.Runtime{Name: "perl", Optional: true, OnDemand: true, Recognise: recognise, Stitch: stitch}

const (
	loopSymbol = "Perl_runops_standard"
	// These versions agree in every offset that is read.
	firstVersion, lastVersion = 36, 42
	// The offsets of Icurcop and Icurstackinfo in a PerlInterpreter.
	interpreterStatement, interpreterLevel = 208, 224
)

// description is struct perl_build.
type description struct {
	// ThreadLocal is PL_current_context, in a build with threads.
	runtimes.ThreadLocal
	// Statement and Level are offsets in the interpreter, or without threads the addresses of PL_curcop and
	// PL_curstackinfo.
	Statement, Level, HasThreads uint32
}

// build is one copy of Perl.
type build struct {
	description
	loop, catcher func() runtimes.Spans
}

func (b *build) Description() any          { return &b.description }
func (b *build) IsLoop(offset uint64) bool { return b.loop().Holds(offset) }

// Resumes knows docatch, by which the first eval in a callback enters the loop again, to catch what dies.
func (b *build) Resumes(offset uint64) bool { return b.catcher().Holds(offset) }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	exports := file.ELF.Exports()
	if _, found := exports.Find(loopSymbol); !found {
		return nil, nil
	}
	symbol, _ := exports.Find("PL_version")
	version := append(file.ELF.Loaded(symbol.Value, 1), 0)[0]
	if version < firstVersion || version > lastVersion || version%2 != 0 {
		return nil, &runtimes.Unread{Runtime: fmt.Sprint("Perl 5.", version), Advice: "releases 5.36 to 5.42 are read"}
	}
	b := &build{description: description{Statement: interpreterStatement, Level: interpreterLevel, HasThreads: 1}}
	statement, isGlobal := exports.Find("PL_curcop")
	level, found := exports.Find("PL_curstackinfo")
	if isGlobal {
		b.description = description{Statement: uint32(statement.Value), Level: uint32(level.Value)}
	} else {
		b.ThreadLocal, found = runtimes.FindThreadLocal(file.ELF, "PL_current_context")
	}
	if !found {
		return nil, &runtimes.Unread{Runtime: "Perl", Advice: "this build does not say where a thread's interpreter is"}
	}
	b.loop = sync.OnceValue(func() runtimes.Spans { return runtimes.FindLoop(file, loopSymbol) })
	b.catcher = sync.OnceValue(func() runtimes.Spans { return runtimes.FindTailCall(file, findOperation(file.ELF, "entertry")) })
	return b, nil
}

// findOperation returns the address of an operation's function, which is not exported from 5.38 on, or zero.
func findOperation(file *elffile.File, name string) uint64 {
	const maxTableBytes = 8 << 10
	table := func(name string) []byte {
		symbol, _ := file.Exports().Find(name)
		return file.Relocated(symbol.Value, min(symbol.Size, maxTableBytes))
	}
	names, functions := table("PL_op_name"), table("PL_ppaddr")
	for at := 0; at+8 <= min(len(names), len(functions)); at += 8 {
		if string(file.Loaded(binary.LittleEndian.Uint64(names[at:]), uint64(len(name)+1))) == name+"\x00" {
			return binary.LittleEndian.Uint64(functions[at:])
		}
	}
	return 0
}

// callers are the interpreter's functions that only make calls.
var callers = []string{loopSymbol, "Perl_pp_entersub", "Perl_call_sv", "Perl_call_method"}

// stitch hides the interpreter's plumbing. Between script frames that is also all of it that has no name.
func stitch(s *runtimes.Stack, _ runtimes.Options) {
	s.Hide(func(i int, aboveScript, belowScript bool) bool {
		e := &s.Entries[i]
		b := runtimes.BuildIn[*build](e)
		return b != nil && belowScript &&
			(aboveScript && e.Function() == "" || slices.Contains(callers, e.Function()) || b.Resumes(uint64(e.Frame.Offset())))
	})
}
