package hotspot

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
)

const maxInitialiserBytes = 32 << 10

// runInitialisers does to a range of variables what loading the library would. To C++ the offset of a field is not a
// constant, so the file has zeros in their place, and a static initialiser stores each with one instruction.
func (t *tables) runInitialisers(start, end uint64) {
	const store, storeBytes = "\x48\xc7\x05", 11 // mov qword [rip+d32], i32
	array, size := t.file.DynamicValues(elf.DT_INIT_ARRAY), t.file.DynamicValues(elf.DT_INIT_ARRAYSZ)
	if len(array) == 0 || len(size) == 0 {
		return
	}
	var functions []uint64
	for i := range min(size[0]/wordSize, maxEntries) {
		functions = append(functions, t.word(array[0]+i*wordSize))
	}
	slices.Sort(functions)
	for i, function := range functions {
		length := uint64(maxInitialiserBytes)
		if i+1 < len(functions) {
			length = min(length, functions[i+1]-function)
		}
		code := t.upTo(function, length)
		for at := 0; ; at++ {
			next := bytes.Index(code[at:], []byte(store))
			if at += next; next < 0 || at+storeBytes > len(code) {
				break
			}
			operands := code[at+len(store):]
			target := function + uint64(at+storeBytes) + uint64(int32(binary.LittleEndian.Uint32(operands)))
			if variable := t.variable(target); variable != nil && start <= target && target < end {
				binary.LittleEndian.PutUint64(variable, uint64(int32(binary.LittleEndian.Uint32(operands[4:]))))
			}
		}
	}
}
