package hotspot

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const (
	// maxSites bounds each of the caches of frozen.
	maxSites = 1 << 14
	// linkWords lie below each frame: rbp and the return address.
	linkWords = 2
)

// frozen walks the frames that a virtual thread has left in the heap. They lie as they did on the stack, except that a
// link within an interpreted frame counts words: from its own slot for rbp, and else from rbp.
type frozen struct {
	*codeCache
	// blobs, by return address, and heads, by method, are for one round of looks. Code is freed between rounds.
	blobs  map[uint64]blob
	heads  map[uint64]methodHead
	frames []source.ScriptFrame
}

func (f *frozen) forget() {
	clear(f.blobs)
	clear(f.heads)
}

// words is a copy of a chunk's stack, from two words below its first frame. A word outside it reads as zero.
type words []byte

func (w words) at(index int64) int64 {
	if index < 0 || index >= int64(len(w)/wordSize) {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(w[index*wordSize:]))
}

// walk adds the frames of a chunk, leaf first, and reports whether it has come to the chunk's end.
func (f *frozen) walk(stack words) bool {
	const callerSP, methodSlot, locals = 1, 3, 7
	end := int64(len(stack) / wordSize)
	// own is where a frame's words begin. That is above sp if an interpreted callee has put its locals between.
	for sp, own := int64(linkWords), int64(linkWords); len(f.frames) <= runtimes.MaxGreenFrames; {
		pc, next := uint64(stack.at(sp-1)), int64(0)
		if f.isInterpreter(pc) {
			bp := sp - linkWords + stack.at(sp-linkWords)
			if !f.addInterpreted(uint64(stack.at(bp-methodSlot)), uint64(stack.at(bp-int64(f.FrameBCP/wordSize)))) {
				return false
			} else if bp+stack.at(bp-locals)+1 >= end {
				return true
			}
			next, own = bp+linkWords, bp+stack.at(bp-callerSP)
		} else {
			size := f.addCompiled(pc, stack, own)
			if size == 0 {
				return false
			} else if next, own = own+size, own+size; next >= end-linkWords {
				return true
			}
		}
		if next <= sp || next > end {
			return false
		}
		sp = next
	}
	return false
}

func (f *frozen) addInterpreted(method, bcp uint64) bool {
	head, known := f.heads[method]
	if !known {
		r := &runtimes.Reader{Memory: f.memory}
		if head = f.readMethodHead(r, method); r.Err != nil {
			return false
		} else if len(f.heads) < maxSites {
			f.heads[method] = head
		}
	}
	bytecode, ok := f.bytecodeAt(&head, bcp)
	if ok {
		f.frames = append(f.frames, source.ScriptFrame{CodeID: source.CodeID{Address: method, Print: head.print}, Position: uint32(bytecode)})
	}
	return ok
}

// addCompiled returns the frame's size in words, or zero. A thread that waits for a monitor has a stub on top.
func (f *frozen) addCompiled(pc uint64, stack words, own int64) int64 {
	code, known := f.blobs[pc]
	if !known {
		if code, known = f.findBlob(pc - 1); !known {
			return 0
		} else if len(f.blobs) < maxSites {
			f.blobs[pc] = code
		}
	}
	if offset := pc - code.Address; code.isMethod() {
		if offset == code.deoptHandler || offset == code.deoptHandleHandler {
			offset = uint64(stack.at(own+int64(code.originalPC/wordSize))) - code.Address
		}
		f.frames = append(f.frames, source.ScriptFrame{CodeID: code.CodeID, Position: uint32(2*offset) & source.MaxPosition})
	}
	return int64(code.frameBytes / wordSize)
}
