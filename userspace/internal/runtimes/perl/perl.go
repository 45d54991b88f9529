// Package perl reads Perl 5.36 to 5.42 as it is shipped. bpf/runtime/perl walks the same chain in the kernel.
package perl

import (
	"fmt"
	"sync"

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
	// Interpreter is PL_current_context, in a build with threads.
	Interpreter runtimes.ThreadLocal
	// Statement and Level are offsets in the interpreter, or without threads the addresses of PL_curcop and
	// PL_curstackinfo.
	Statement, Level, HasThreads uint32
}

// build is one copy of Perl.
type build struct {
	description
	loop, catcher func() runtimes.Extents
	operations    func() map[uint64]string
	renamed       sync.Map // of *stack.Location, by the frame's offset
}

func (b *build) Description() any          { return &b.description }
func (b *build) IsLoop(offset uint64) bool { return b.loop().Holds(offset) }

// Resumes knows docatch, by which the first eval in a callback enters the loop again, to catch what dies. It has no
// symbol, and is the only callee of entertry that calls the loop.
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
		b.Interpreter, found = runtimes.FindThreadLocal(file.ELF, "PL_current_context")
	}
	if !found {
		return nil, &runtimes.Unread{Runtime: "Perl", Advice: "this build does not say where a thread's interpreter is"}
	}
	b.loop = sync.OnceValue(func() runtimes.Extents { return runtimes.FindLoop(file, loopSymbol) })
	b.operations = sync.OnceValue(func() map[uint64]string { return findOperations(file.ELF) })
	b.catcher = sync.OnceValue(func() runtimes.Extents {
		for address, name := range b.operations() {
			if name == "Perl_pp_entertry" {
				return runtimes.FindCallees(file, address)
			}
		}
		return nil
	})
	return b, nil
}
