package v8

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// The low bits of a script frame's address, which are enum v8_id.
const functionID, optimisedID, regExpID, idMask = 0, 1, 2, 7

const (
	// inBaseline, in a function's position, marks an offset in its baseline code, and not in its bytecode.
	inBaseline = 1 << 27

	alignment, pageBytes, largestCodePages = 32, 4096, 128
	// codeBytes is how much of a Code the kernel reads.
	codeBytes = 64
)

// shared is what a walk knows of a SharedFunctionInfo. A builtin function has no data.
type shared struct {
	object, data uint64
	print        uint32
}

func (s shared) isBuiltin() bool { return s.data&1 == 0 }

func (s shared) at(position uint64) source.ScriptFrame {
	return source.ScriptFrame{CodeID: source.CodeID{Address: s.object - 1, Print: s.print}, Position: uint32(position) & source.MaxPosition}
}

// openShared computes the print as v8_open_function does.
func (h *heap) openShared(object uint64) shared {
	s := shared{object: object, data: h.field(object, sharedData)}
	number := s.data
	if s.isBuiltin() {
		number = h.field(object, h.SharedName-word)
	}
	id := h.apart().field(h.field(object, h.SharedScript), scriptID)
	s.print = uint32(runtimes.Mix(runtimes.Mix(number, id), uint64(h.field32(object, h.SharedLiteral))))
	return s
}

// compiled is what a walk knows of the code that a JIT has made.
type compiled struct {
	header, start, size, object, data uint64
	kind                              uint16
	// print and shared are those of optimised code.
	print  uint32
	shared uint64
}

func (c *compiled) at(site uint64) source.ScriptFrame {
	return source.ScriptFrame{CodeID: source.CodeID{Address: c.header + optimisedID, Print: c.print}, Position: uint32(site-c.start) & source.MaxPosition}
}

// openCode takes the address of the object that holds the instructions.
func (h *heap) openCode(header uint64) *compiled {
	c := &compiled{header: header, start: header + uint64(h.StreamHeader), object: header + 1}
	h.require(h.typeOf(c.object) == h.StreamType)
	if h.StreamCode != 0 {
		c.object = h.field(c.object, h.StreamCode)
	}
	c.size, c.kind = uint64(h.field32(c.object, h.CodeSize)), uint16(h.field32(c.object, h.CodeFlags)&kindMask)
	if c.data = h.field(c.object, h.CodeData); c.kind > h.BaselineKind {
		c.print, c.shared = uint32(runtimes.Mix(c.data, h.field(c.data, h.DeoptID))), h.field(c.data, h.DeoptShared)
		if h.WrappedShared != 0 {
			c.shared = h.field(c.shared, word)
		}
	}
	return c
}

// findCode returns nil, or the code that holds a site. Code is laid over whatever was there, so the nearest header
// before a site is its own.
func (h *heap) findCode(site uint64) *compiled {
	page, at := make([]byte, pageBytes), site&^(alignment-1)-uint64(h.StreamHeader)
	for range largestCodePages {
		first := at &^ (pageBytes - 1)
		if h.Memory.Read(first, page) != nil {
			break
		}
		for ; at-first < pageBytes; at -= alignment {
			if h.typeIn(binary.LittleEndian.Uint64(page[at-first:])) != h.StreamType {
				continue
			}
			if c := h.openCode(at); h.Err == nil && site-c.start < c.size {
				return c
			}
			return nil
		}
	}
	return nil
}
