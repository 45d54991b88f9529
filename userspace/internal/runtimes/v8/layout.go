package v8

import (
	"encoding/binary"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
)

// Versions are V8's major times 100, plus its minor.
const oldestVersion, newestVersion = 1002, 1406

// What no version has moved, in bytes. The heap has no compressed pointers.
const (
	word        = 8
	objectBytes = 128 // V8_OBJECT_BYTES

	mapType                                             = 12
	arrayLength, elements                               = 8, 16
	sharedData                                          = 8
	debugInfoScript                                     = 24
	scriptSource, scriptName, scriptLine, scriptColumn  = 8, 16, 24, 32
	scriptID                                            = 64
	scopeLocals                                         = 24
	stringLength, stringFirst, stringSecond, stringData = 12, 16, 24, 24

	kindMask, firstNonstringType, inlinedLocalNames = 15, 128, 75
)

// assumed holds the constants that both walkers take for granted. A build that states another value is not read.
var assumed = map[string]int32{
	"TaggedSize": word, "SmiShiftSize": 31, "HeapObjectTag": 1, "CodeKindFieldMask": kindMask, "CodeKindFieldShift": 0,
	"FirstNonstringType": firstNonstringType, "StringRepresentationMask": representationMask, "OneByteStringTag": oneByte,
	"ConsStringTag": consString, "ExternalStringTag": externalString, "SlicedStringTag": slicedString, "ThinStringTag": thinString,
	"off_fp_context": -8, "off_fp_function": -16, "off_fp_bytecode_array": -32, "off_fp_bytecode_offset": -40,
	"scopeinfo_idx_ncontextlocals": scopeLocals/word - 1, "class_Map__instance_type__uint16_t": mapType,
	"class_FixedArray__data__uintptr_t": elements, "class_String__length__int32_t": stringLength,
	"class_Script__source__Object": scriptSource, "class_Script__name__Object": scriptName,
	"class_Script__line_ends__Object": scriptID - word,
}

// constants reads the numbers that V8 exports for debuggers.
type constants struct {
	file    *elffile.File
	exports *elffile.Exports
	missing bool
}

func (c *constants) symbol(name string) (int32, bool) {
	symbol, found := c.exports.Find(name)
	if data := c.file.Loaded(symbol.Value, 4); found && data != nil {
		return int32(binary.LittleEndian.Uint32(data)), true
	}
	return 0, found // a zero lies in .bss
}

// or returns the first of some constants that the build has.
func (c *constants) or(otherwise uint16, names ...string) uint16 {
	for _, name := range names {
		if value, found := c.symbol("v8dbg_" + name); found {
			return uint16(value)
		}
	}
	return otherwise
}

func (c *constants) need(names ...string) uint16 {
	value := c.or(0, names...)
	c.missing = c.missing || value == 0
	return value
}

func (c *constants) version() int {
	major, _ := c.symbol("_ZN2v88internal7Version6major_E")
	minor, _ := c.symbol("_ZN2v88internal7Version6minor_E")
	return int(major)*100 + int(minor)
}

// readLayout reports whether the build has all that is needed, where both walkers can reach it. Constants come and go
// with the versions, and some fields never had one: those are placed by their neighbours.
func (b *build) readLayout(c *constants, version int) bool {
	for name, want := range assumed {
		if value, found := c.symbol("v8dbg_" + name); found && value != want {
			return false
		}
	}
	b.CodeType, b.ScriptType = c.need("type_Code__CODE_TYPE"), c.need("type_Script__SCRIPT_TYPE")
	b.SharedType, b.ScopeType = c.need("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"), c.need("type_ScopeInfo__SCOPE_INFO_TYPE")
	b.BytecodeType, b.debugInfoType = c.need("type_BytecodeArray__BYTECODE_ARRAY_TYPE"), c.need("type_DebugInfo__DEBUG_INFO_TYPE")
	b.StreamType = c.or(b.CodeType, "type_InstructionStream__INSTRUCTION_STREAM_TYPE")
	const noMarker = 1 << 14
	b.RegExpMarker, b.WasmMarker = c.or(noMarker, "frametype_IrregexpFrame")<<1, c.or(noMarker, "frametype_WasmFrame")<<1

	b.FunctionShared = c.need("class_JSFunction__shared__SharedFunctionInfo")
	b.functionContext = c.need("class_JSFunction__context__Context")
	b.SharedScript = c.need("class_SharedFunctionInfo__script__Tagged_HeapObject_", "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
		"class_SharedFunctionInfo__script__HeapObject")
	b.SharedName, b.SharedLiteral = b.SharedScript-2*word, b.SharedScript+20
	b.ScopeVariables = word + word*c.need("scopeinfo_idx_first_vars")
	b.BytecodeHeader, b.BytecodePositions = c.need("class_BytecodeArray__data__uintptr_t"), 32
	if c.or(0, "class_BytecodeArray__wrapper__Tagged_BytecodeWrapper_") != 0 {
		b.BytecodePositions = 24
	}
	b.readCodeLayout(c, version)
	b.flaggedPositions = version >= 1400
	b.bytecodeSizes = sync.OnceValue(func() []byte { return findBytecodeSizes(c.file) })
	return !c.missing && b.StreamHeader%word == 0 && max(b.CodeFlags, b.CodeSize, b.CodeData, b.CodePositions) <= codeBytes-4 &&
		max(b.DeoptCount, b.DeoptLiterals, b.DeoptID, b.DeoptShared, b.DeoptInlinings, b.SharedName, b.SharedLiteral) <= objectBytes-word
}

func (b *build) readCodeLayout(c *constants, version int) {
	b.BaselineKind = c.need("CodeKindBaseline")
	b.StreamHeader = c.need("class_InstructionStream__instruction_start__uintptr_t", "class_Code__instruction_start__uintptr_t")
	if b.StreamType != b.CodeType {
		b.StreamCode = word
	}
	b.CodeFlags, b.CodeSize = c.or(48, "class_Code__flags__uint32_t"), c.or(56, "class_Code__instruction_size__int")
	// The relocations came first for as long as a Code held them.
	if b.CodeData = word; version < 1104 {
		b.CodeData += word
	}
	b.CodePositions = b.CodeData + word

	element := func(otherwise uint16, name string) uint16 {
		return elements + word*c.or(otherwise, "DeoptimizationData"+name+"Index")
	}
	b.DeoptCount, b.DeoptLiterals, b.DeoptID = element(1, "InlinedFunctionCount"), element(2, "LiteralArray"), element(5, "OptimizationId")
	b.DeoptShared, b.DeoptInlinings = b.DeoptID+word, element(7, "InliningPositions")
	b.WrappedShared = min(1, c.or(0, "DeoptimizationDataWrappedSharedFunctionInfoIndex", "DeoptimizationDataSharedFunctionInfoWrapperIndex"))
}

// findBytecodeSizes returns nil for a stripped build that does not export the table.
func findBytecodeSizes(file *elffile.File) []byte {
	const name, maxSymbolBytes = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE", 256 << 20
	symbol, found := file.Exports().Find(name)
	if !found {
		for own := range file.SymbolsWithin(maxSymbolBytes) {
			if own.Name == name {
				symbol.Value, symbol.Size = own.Value, own.Size
				break
			}
		}
	}
	if symbol.Size > operandScales<<8 {
		return nil
	}
	return file.Loaded(symbol.Value, symbol.Size)
}
