// Package hscode finds what the code that GHC generates says about itself, with or without symbols: where each
// procedure lies, which are top-level bindings, who allocates the others, and the map that -finfo-table-map adds.
//
// It reads through an [Image] and only near the addresses that it is asked about, so the size of a file costs nothing.
// Whatever is malformed yields no evidence. Nothing here is safe for concurrent use.
package hscode

import "encoding/binary"

// Signature is among the constants of every file that holds GHC's runtime.
const Signature = `[("GHC RTS", "YES")`

// Image is an object file in the addresses that it states.
type Image interface {
	// Bytes returns up to size bytes, and fewer where the file has no more.
	Bytes(address, size uint64) []byte
	// Relocated returns the address that the loader writes to a word which is zero in the file, or zero.
	Relocated(address uint64) uint64
}

// Range is the addresses from Start up to End.
type Range struct{ Start, End uint64 }

// Holds reports whether the address is in the range.
func (r Range) Holds(address uint64) bool { return r.Start <= address && address < r.End }

const word = 8

func u32(data []byte) uint32 { return binary.LittleEndian.Uint32(data) }
func u64(data []byte) uint64 { return binary.LittleEndian.Uint64(data) }

// relative adds the signed 32-bit offset at the start of data to base.
func relative(base uint64, data []byte) uint64 { return base + uint64(int32(u32(data))) }

// pointerIn returns the pointer at an offset in data, which was read from address.
func pointerIn(image Image, data []byte, address, offset uint64) uint64 {
	if offset+word > uint64(len(data)) {
		return 0
	}
	if pointer := u64(data[offset:]); pointer != 0 {
		return pointer
	}
	return image.Relocated(address + offset)
}

func pointerAt(image Image, address uint64) uint64 {
	return pointerIn(image, image.Bytes(address, word), address, 0)
}
