package unwindtables

import (
	"bytes"
	"encoding/binary"

	"github.com/stackweave/stackweave/internal/x86"
)

const maxCallLength, directCallLength, directCall = 7, 5, 0xe8

func endsInIndirectCall(code []byte) bool {
	for length := 2; length <= min(len(code), maxCallLength); length++ {
		if call := code[len(code)-length:]; call[0] == 0xff && call[1]>>3&7 == 2 && 1+x86.OperandLength(call[1:]) == length {
			return true
		}
	}
	return false
}

// FollowsCall reports whether a file offset can be a return address: it follows a call, or it is the trampoline
// that signal handlers return to.
func (f *File) FollowsCall(offset uint64) bool {
	c, ok := f.codeAt(offset - 1)
	if !ok {
		return false
	}
	before := c.before(offset, maxCallLength)
	if call := len(before) - directCallLength; call >= 0 && before[call] == directCall {
		target, inFile := f.elf.OffsetOf(offset + c.segment.shift + uint64(int32(binary.LittleEndian.Uint32(before[call+1:]))))
		if _, isCode := f.segmentAt(target); inFile && isCode {
			return true
		}
	}
	return endsInIndirectCall(before) || c.trampolineLength(offset) > 0
}

// trampolineLength returns the length of the call of rt_sigreturn that starts at an offset, or zero.
func (c *code) trampolineLength(offset uint64) uint64 {
	for _, trampoline := range []string{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", "\xb8\x0f\x00\x00\x00\x0f\x05"} {
		if bytes.HasPrefix(c.from(offset), []byte(trampoline)) {
			return uint64(len(trampoline))
		}
	}
	return 0
}
