package v8

import (
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// The bits of a string's type.
const (
	representationMask, oneByte, uncached = 7, 8, 16

	sequentialString, consString, externalString, slicedString, thinString = 0, 1, 2, 3, 5
)

const (
	maxNameLength   = 1024
	maxSourceLength = 64 << 20
	maxStringParts  = 4096
	maxTableBytes   = 4 << 20
	// copiedTableBytes is V8_TABLE_BYTES.
	copiedTableBytes = 32 << 10
)

var errGone = errors.New("the object is gone")

// heap reads objects. A pointer to one has its lowest bit set, and a small integer is in a word's upper half.
type heap struct {
	runtimes.Reader
	*build
	// sources counts the characters of the sources and source maps that were read. The readers from apart share it.
	sources *int
}

func (b *build) heap(memory runtimes.Memory) *heap {
	return &heap{runtimes.Reader{Memory: memory}, b, new(int)}
}

// apart returns a reader whose failure does not count for this one.
func (h *heap) apart() *heap { return &heap{runtimes.Reader{Memory: h.Memory}, h.build, h.sources} }

func isObject(w uint64) bool { return w&7 == 1 && w>>16 != 0 && w>>47 == 0 }

func (h *heap) require(condition bool) bool {
	if !condition && h.Err == nil {
		h.Err = errGone
	}
	return h.Err == nil
}

func (h *heap) field(object uint64, offset uint16) uint64 {
	h.require(isObject(object))
	return h.Word(object - 1 + uint64(offset))
}

func (h *heap) field32(object uint64, offset uint16) uint32 {
	h.require(isObject(object))
	return h.Uint32(object - 1 + uint64(offset))
}

func (h *heap) integer(object uint64, offset uint16) int {
	return int(int32(h.field(object, offset) >> 32))
}

const noType = 0xffff

func (h *heap) typeIn(objectMap uint64) uint16 {
	var bytes [2]byte
	if !isObject(objectMap) || h.Memory.Read(objectMap-1+mapType, bytes[:]) != nil {
		return noType
	}
	return binary.LittleEndian.Uint16(bytes[:])
}

// typeOf gives noType for a word that is no object. It fails for an object that has moved.
func (h *heap) typeOf(w uint64) uint16 {
	if !isObject(w) {
		return noType
	}
	kind := h.typeIn(h.field(w, 0))
	h.require(kind != noType)
	return kind
}

// bytes returns what follows the header of an array, or as much of that as the kernel has copied.
func (h *heap) bytes(array uint64, header uint16) (_ []byte, whole bool) {
	own := h.apart()
	length := own.integer(array, arrayLength)
	if own.Err != nil || length < 0 || length > maxTableBytes {
		return nil, false
	}
	for _, size := range [...]int{length, min(length, copiedTableBytes)} {
		if data := make([]byte, size); size == 0 || h.Memory.Read(array-1+uint64(header), data) == nil {
			return data, size == length
		}
	}
	return nil, false
}

// name returns the start of a string, or "" for any other value.
func (h *heap) name(w uint64) string {
	if h.typeOf(w) >= firstNonstringType {
		return ""
	}
	return decode(h.text(w, min(maxNameLength, int(h.field32(w, stringLength)))))
}

func decode(units []uint16) string { return string(utf16.Decode(units)) }

// text returns the first so many units of a string, in any of its representations.
func (h *heap) text(object uint64, length int) (units []uint16) {
	type part struct {
		object       uint64
		from, length int
	}
	pending := []part{{object, 0, length}}
	for turn := 0; len(pending) > 0 && h.require(turn < maxStringParts); turn++ {
		p := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; p.length <= 0 {
			continue
		}
		kind := h.typeOf(p.object)
		if !h.require(kind < firstNonstringType && p.from >= 0 && p.from+p.length <= int(h.field32(p.object, stringLength))) {
			break
		}
		switch kind & representationMask {
		case sequentialString:
			units = h.appendUnits(units, p.object-1+elements, kind, p.from, p.length)
		case externalString:
			h.require(kind&uncached == 0)
			units = h.appendUnits(units, h.field(p.object, stringData), kind, p.from, p.length)
		case thinString:
			pending = append(pending, part{h.field(p.object, stringFirst), p.from, p.length})
		case slicedString:
			pending = append(pending, part{h.field(p.object, stringFirst), p.from + h.integer(p.object, stringSecond), p.length})
		case consString:
			first := h.field(p.object, stringFirst)
			split := int(h.field32(first, stringLength))
			inFirst := min(max(split-p.from, 0), p.length)
			pending = append(pending, part{h.field(p.object, stringSecond), max(p.from-split, 0), p.length - inFirst}, part{first, p.from, inFirst})
		default:
			h.require(false)
		}
	}
	return units
}

// appendUnits reads in pieces, so that a false length fails before it has cost much.
func (h *heap) appendUnits(units []uint16, address uint64, kind uint16, from, length int) []uint16 {
	const pieceBytes = 256 << 10
	width := 2
	if kind&oneByte != 0 {
		width = 1
	}
	buffer := make([]byte, min(length*width, pieceBytes))
	for at, end := from*width, (from+length)*width; at < end && h.Err == nil; at += pieceBytes {
		piece := h.Fill(address+uint64(at), buffer[:min(end-at, pieceBytes)])
		if h.Err == nil {
			units = slices.Grow(units, (end-at)/width)
		}
		for i := 0; i < len(piece); i += width {
			units = append(units, uint16(piece[i])|uint16(piece[i+width-1])<<8*uint16(width-1))
		}
	}
	return units
}
