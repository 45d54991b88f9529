// Package v8 reads the JavaScript frames of Node.js 18 to 26 as it is shipped. bpf/runtime/v8 takes the same steps in
// the kernel.
package v8

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const name = "v8"

// Runtime is V8.
var Runtime = runtimes.Runtime{
	Name: name, Alias: "node", Optional: true, Recognise: recognise, BadStack: stack.BadScriptStack, Stitch: stitch,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return &stepper{Walk: w} },
}

// description is struct v8_build.
type description struct {
	Builtins, BuiltinsSize                                                uint32
	StreamType, CodeType, SharedType, ScriptType, ScopeType, BytecodeType uint16
	RegExpMarker, WasmMarker, BaselineKind                                uint16
	StreamHeader, StreamCode                                              uint16
	CodeFlags, CodeSize, CodeData, CodePositions                          uint16
	DeoptCount, DeoptLiterals, DeoptID, DeoptShared, DeoptInlinings       uint16
	FunctionShared, SharedName, SharedScript, SharedLiteral               uint16
	BytecodePositions, BytecodeHeader, ScopeVariables, WrappedShared      uint16
}

// build is one copy of V8.
type build struct {
	description
	file                           *runtimes.File
	functionContext, debugInfoType uint16
	// flaggedPositions says that a position table has two flags below each code offset, not one in its sign.
	flaggedPositions bool
	// bytecodeSizes has a row for each scale of operands. Without it, baseline code has no lines.
	bytecodeSizes func() []byte
}

func (b *build) Description() any { return &b.description }

func (b *build) isBuiltin(offset uint64) bool {
	return offset-uint64(b.Builtins) < uint64(b.BuiltinsSize)
}

const perfMapAdvice = "--perf-basic-prof --interpreted-frames-native-stack names them"

func recognise(file *runtimes.File) (runtimes.Build, error) {
	c := &constants{file: file.ELF, exports: file.ELF.Exports()}
	if _, found := c.exports.Find("v8dbg_SmiTag"); !found {
		if _, found := c.exports.Find("_ZN2v87Isolate10GetCurrentEv"); found && file.ELF.Section(".text") != nil {
			return nil, &runtimes.Unread{Runtime: "a V8 without v8dbg_ symbols", Advice: perfMapAdvice}
		}
		return nil, nil
	}
	version := c.version()
	if version < oldestVersion || version > newestVersion {
		return nil, &runtimes.Unread{
			Runtime: fmt.Sprintf("V8 %d.%d", version/100, version%100), Advice: "those of Node.js 18 to 26 are; " + perfMapAdvice,
		}
	}
	b := &build{file: file}
	start, end := findBuiltins(file.ELF)
	b.Builtins, b.BuiltinsSize = uint32(start), uint32(end-start)
	if !b.readLayout(c, version) || start == end || end > 1<<32 {
		return nil, &runtimes.Unread{Runtime: "a V8 that is not built as Node.js builds it", Advice: perfMapAdvice}
	}
	return b, nil
}

// findBuiltins returns the file offsets of the embedded builtins. Their symbol may be stripped, but they have no CFI,
// and no other stretch of code without it comes near their size.
func findBuiltins(file *elffile.File) (start, end uint64) {
	const (
		usualHead            = "\x01\x1b\x03\x3b" // 32-bit numbers, relative to the table
		headBytes, pairBytes = 12, 8
		lengthInFDE          = 12
		smallest             = 512 << 10
		largestTable         = 32 << 20
	)
	i := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_GNU_EH_FRAME })
	if i < 0 {
		return 0, 0
	}
	segment := file.Progs[i]
	table, err := file.Bytes(segment.Off, min(segment.Filesz, largestTable))
	if err != nil || len(table) < headBytes || string(table[:len(usualHead)]) != usualHead {
		return 0, 0
	}
	address := func(at int) uint64 { return segment.Vaddr + uint64(int32(binary.LittleEndian.Uint32(table[at:]))) }
	for at := headBytes; at+2*pairBytes <= len(table); at += pairBytes {
		before, after := address(at), address(at+pairBytes)
		if after-before < max(smallest, end-start) {
			continue
		}
		length := file.Loaded(address(at+4)+lengthInFDE, 4)
		if length == nil {
			continue
		}
		before += uint64(binary.LittleEndian.Uint32(length))
		first, _ := file.OffsetOf(before)
		if before+max(smallest, end-start) <= after && isInOneSegment(file, before, after) {
			start, end = first, first+after-before
		}
	}
	return start, end
}

func isInOneSegment(file *elffile.File, start, end uint64) bool {
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && segment.Vaddr <= start && end-segment.Vaddr <= segment.Filesz {
			return true
		}
	}
	return false
}
