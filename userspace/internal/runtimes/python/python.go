// Package python reads CPython 3.9 to 3.15 as it is shipped. bpf/runtime/python walks the same chain in the kernel.
package python

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// Runtime is CPython.
var Runtime = runtimes.Runtime{Name: "python", Optional: true, Recognise: recognise, Stitch: stitch, Scheduler: watchTasks, Explain: explain}

const (
	loopSymbol = "_PyEval_EvalFrameDefault"
	// From 3.13 on _PyRuntime begins with a table of offsets: this cookie, the version, and whether there is no GIL.
	cookie, freeThreadedInTable, tableBytes = "xdebugpy", 16, 1024
	// objectBytes is PYTHON_OBJECT_BYTES: all that is read of a thread, a frame or a code object lies within it.
	objectBytes = 256
)

// layout says where fields are. It is the tail of struct python_build. A field that a version lacks is zero.
type layout struct {
	Interpreters, NextInterpreter, Threads  uint16
	NextThread, ThreadID, ThreadFrame       uint16
	RunFrame, RunPrevious                   uint16
	FramePrevious, FrameCode                uint16
	FrameInstruction, FrameEntry, FrameCopy uint16
	EntryOwner                              uint16
	ObjectType, TypeName                    uint16
	CodeName, CodeFile, CodeLines           uint16
	CodeFirstLine, CodeVersion              uint16
	CodeInstructions, CodeCopies            uint16
	TextLength, TextState, TextKindBit      uint16
	TextHeader, WideTextHeader              uint16
	BytesLength, BytesHeader                uint16
	GILInRuntime, InterpreterGIL            uint16
	GILBytes, GILHolder, GILLocked          uint16
}

// flavour is what a layout depends on. Patch releases keep theirs.
type flavour struct {
	minor        int
	freeThreaded bool
}

// recipe makes a layout. A field of stated says where in the interpreter's own table its value is.
type recipe struct{ fixed, stated layout }

// description is struct python_build.
type description struct {
	// Runtime is the address that the file states for _PyRuntime.
	Runtime uint64
	Minor   uint16
	// ThreadBytes, FrameBytes and CodeBytes reach to the last field that a walk needs of each.
	ThreadBytes, FrameBytes, CodeBytes uint16
	layout
	_ uint16
}

// build is one copy of CPython.
type build struct {
	description
	// loop and builtins read the file when they are first needed.
	loop     func() runtimes.Extents
	builtins func() map[uint64]string
	renamed  sync.Map // of *stack.Location, by the frame's offset
}

func (b *build) Description() any { return &b.description }

// IsLoop is needed before 3.11, where nothing on the C stack marks a run, and for a broken chain.
func (b *build) IsLoop(offset uint64) bool { return b.loop().Holds(offset) }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	exports := file.ELF.Exports()
	state, found := findState(file.ELF, exports)
	if !found {
		return nil, nil
	}
	kind, table := flavourOf(file.ELF, exports, state)
	known, ok := layouts[kind]
	if !ok {
		return nil, unread(kind)
	}
	b := &build{description: description{Runtime: state, Minor: uint16(kind.minor), layout: known.fixed}}
	if !fillStated(&b.layout, known.stated, table) || !b.measure() {
		return nil, &runtimes.Unread{Runtime: fmt.Sprintf("Python 3.%d", kind.minor), Advice: "this build's layout is not that of a release"}
	}
	b.loop = sync.OnceValue(func() runtimes.Extents { return runtimes.FindLoop(file, loopSymbol) })
	b.builtins = sync.OnceValue(func() map[uint64]string { return findBuiltins(file.ELF) })
	return b, nil
}

func unread(kind flavour) error {
	name := fmt.Sprintf("Python 3.%d", kind.minor)
	if kind.minor == 0 {
		name = "a Python of unknown version"
	}
	return &runtimes.Unread{Runtime: name, Advice: "versions 3.9 to 3.15 are read"}
}

// findState returns the address of _PyRuntime. A program that exports nothing still has the section that holds it.
func findState(file *elffile.File, exports *elffile.Exports) (uint64, bool) {
	if section := file.Section(".PyRuntime"); section != nil {
		return section.Addr, true
	}
	if _, found := exports.Find(loopSymbol); !found {
		return 0, false
	}
	// Before 3.7 there is no such variable, and the version will be found wanting.
	symbol, _ := exports.Find("_PyRuntime")
	return symbol.Value, true
}

// flavourOf also returns the interpreter's table of offsets, if it has one.
func flavourOf(file *elffile.File, exports *elffile.Exports, state uint64) (flavour, []byte) {
	if table := file.Loaded(state, tableBytes); table != nil && string(table[:len(cookie)]) == cookie {
		return flavour{minorOf(table[len(cookie):]), table[freeThreadedInTable] != 0}, table
	}
	if symbol, found := exports.Find("Py_Version"); found {
		return flavour{minor: minorOf(file.Loaded(symbol.Value, 4))}, nil
	}
	// Older versions state their number only in code. Each is known by a function that it added.
	for i, added := range [...]string{"Py_NewRef", "PyCMethod_New", "PyConfig_Read", "PyContext_New"} {
		if _, found := exports.Find(added); found {
			return flavour{minor: 10 - i}, nil
		}
	}
	return flavour{}, nil
}

// minorOf reads a PY_VERSION_HEX.
func minorOf(version []byte) int {
	if len(version) < 4 || version[3] != 3 {
		return 0
	}
	return int(version[2])
}

// fillStated sets each field for which stated has a place in the table. It fails if a value is missing or too large.
func fillStated[Layout any](l *Layout, stated Layout, table []byte) bool {
	fields, places := reflect.ValueOf(l).Elem(), reflect.ValueOf(stated)
	for i := range places.NumField() {
		place := places.Field(i).Uint()
		if place == 0 {
			continue
		}
		if table == nil || fields.Field(i).OverflowUint(binary.LittleEndian.Uint64(table[place:])) {
			return false
		}
		fields.Field(i).SetUint(binary.LittleEndian.Uint64(table[place:]))
	}
	return true
}

// measure sets the sizes to read, and reports whether all fields are where both walkers can reach them.
func (d *description) measure() bool {
	const word = 8
	last := [...]uint16{
		max(d.NextThread, d.ThreadID, d.ThreadFrame),
		max(d.FramePrevious, d.FrameCode, d.FrameInstruction, d.FrameEntry, d.FrameCopy),
		max(d.ObjectType, d.CodeName, d.CodeFile, d.CodeLines, d.CodeFirstLine, d.CodeVersion, d.CodeCopies),
	}
	d.ThreadBytes, d.FrameBytes, d.CodeBytes = last[0]&^(word-1)+word, last[1]&^(word-1)+word, last[2]&^(word-1)+word
	return max(last[0], last[1], last[2], d.TextHeader, d.BytesHeader) < objectBytes && max(d.TextLength, d.TextState) < d.TextHeader
}
