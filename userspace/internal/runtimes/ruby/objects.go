package ruby

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	// maxTextBytes is RUBY_TEXT_BYTES. A longer name or path is cut there. printedBytes is RUBY_PRINTED_BYTES.
	maxTextBytes, printedBytes = 1024, 64
	// maxClassVariables bounds the search for the name of a class, which is nearly always first.
	maxClassVariables = 1024

	// In an object's flags. layoutFlag marks a string whose bytes are elsewhere, and an array whose elements are not.
	typeMask, layoutFlag                                 = 0x1f, 0x2000
	classType, moduleType, stringType, arrayType         = 2, 3, 5, 7
	internalMask, specialsType, methodType, sequenceType = 0xf01f, 0x201a, 0x601a, 0x701a

	objectLength, stringPointer, arrayPointer = 16, 24, 32
	classExtension, extensionVariables        = 24, 8
	tableCount, tableEntries, tableEntryBytes = 40, 48, 24
)

// findText returns where a string's bytes are.
func (b *build) findText(r *runtimes.Reader, object uint64) (address, size uint64, isString bool) {
	switch flags := r.Word(object); {
	case flags&typeMask != stringType:
		return 0, 0, false
	case flags&layoutFlag != 0:
		address = r.Word(object + stringPointer)
	case b.Minor == 301:
		return object + objectLength, flags >> 14 & 31, true
	default:
		address = object + stringPointer
	}
	return address, min(r.Word(object+objectLength), maxTextBytes), true
}

// readText returns "" for anything but a string.
func (b *build) readText(r *runtimes.Reader, object uint64) string {
	address, size, _ := b.findText(r, object)
	if text := r.Fill(address, make([]byte, size)); r.Err == nil {
		return string(text)
	}
	return ""
}

// printOfText takes in a text's length and its end.
func printOfText(text string) uint64 {
	var end [printedBytes]byte
	copy(end[:], text[max(0, len(text)-printedBytes):])
	hash := uint64(len(text))
	for i := 0; i < printedBytes; i += 8 {
		hash = runtimes.Mix(hash, binary.LittleEndian.Uint64(end[i:]))
	}
	return hash
}

// element returns zero for anything but an element of an array.
func element(r *runtimes.Reader, array, index uint64) uint64 {
	flags := r.Word(array)
	elements, length := array+objectLength, flags>>15&127
	if flags&layoutFlag == 0 {
		elements, length = r.Word(array+arrayPointer), r.Word(array+objectLength)
	}
	if flags&typeMask != arrayType || index >= length {
		return 0
	}
	return r.Word(elements + 8*index)
}

// nameOfID reads the table of symbols, which has a text and a symbol for each serial number, in pages.
func (b *build) nameOfID(in *runtimes.Instance, id uint64) string {
	const scopeBits, perPage = 4, 512
	if id > uint64(b.LastOperator) {
		id >>= scopeBits
	}
	r := runtimes.Reader{Memory: in.Memory}
	page := element(&r, r.Word(in.Bias+uint64(b.Symbols)), id/perPage)
	return b.readText(&r, element(&r, page, id%perPage*2))
}

// prefixOf returns "Farm#" for a class and "Farm." for its singleton class, or "" if it has no permanent name.
func (b *build) prefixOf(in *runtimes.Instance, class uint64) string {
	r, separator := runtimes.Reader{Memory: in.Memory}, "#"
	if b.Singleton == 0 {
		return ""
	}
	field := func(offset uint16, id uint64) uint64 {
		if b.ClassPathID != 0 {
			return variableOf(&r, class, id)
		}
		return r.Word(class + uint64(offset))
	}
	if r.Word(class)&uint64(b.Singleton) != 0 {
		class, separator = field(b.Attached, 0), "."
	}
	if kind := r.Word(class) & typeMask; kind != classType && kind != moduleType {
		return ""
	}
	var id uint64
	if b.ClassPathID != 0 {
		id = r.Word(in.Bias + uint64(b.ClassPathID))
	}
	if name := b.readText(&r, field(b.ClassPath, id)); name != "" && name[0] != '#' {
		return name + separator
	}
	return ""
}

// variableOf returns a variable of a class in Ruby 3.1. Given no ID it returns the first, which in a singleton class
// is its object.
func variableOf(r *runtimes.Reader, class, id uint64) uint64 {
	table := r.Word(r.Word(class+classExtension) + extensionVariables)
	entries := r.Word(table + tableEntries)
	for i := range min(r.Word(table+tableCount), maxClassVariables) {
		if entry := entries + i*tableEntryBytes; id == 0 || r.Word(entry+8) == id {
			return r.Word(entry + 16)
		}
	}
	return 0
}
