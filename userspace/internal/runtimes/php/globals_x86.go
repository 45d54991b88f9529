package php

import (
	"bytes"
	"encoding/binary"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// findThreadCache finds _tsrm_ls_cache, which is not exported, in the one instruction of the function that tells the JIT
// where it is. In a program that has the offset from the thread pointer, and in a library the address of the offset.
func (d *description) findThreadCache(file *elffile.File) bool {
	const moveConstant, moveVariable, maxBytes = "\x48\xc7\xc0", "\x48\x8b\x05", 32
	function, _ := file.Exports().Find("tsrm_get_ls_cache_tcb_offset")
	code := file.Loaded(function.Value, min(function.Size, maxBytes))
	if _, operand, _ := bytes.Cut(code, []byte(moveConstant)); len(operand) >= 4 {
		d.Cache.Shift = int32(binary.LittleEndian.Uint32(operand))
	} else if _, operand, _ := bytes.Cut(code, []byte(moveVariable)); len(operand) >= 4 {
		d.Cache.Access = runtimes.ByOffset
		d.Cache.Slot = uint32(function.Value) + uint32(len(code)-len(operand)+4) + binary.LittleEndian.Uint32(operand)
	}
	return d.Cache.Shift < 0 || d.Cache.Slot != 0
}
