package runtimes

import "encoding/binary"

// Memory is that of a process, or a copy of parts of it.
type Memory interface {
	// Read fills into from an address, or fails. It must not keep into.
	Read(address uint64, into []byte) error
}

// Reader follows pointers through memory. After its first failure it reads zeros, so one check at the end will do.
type Reader struct {
	Memory Memory
	Err    error
	buffer [8]byte
}

// Fill reads as many bytes as into holds.
func (r *Reader) Fill(address uint64, into []byte) []byte {
	if r.Err == nil && len(into) > 0 {
		r.Err = r.Memory.Read(address, into)
	}
	if r.Err != nil {
		clear(into)
	}
	return into
}

// Word reads eight bytes.
func (r *Reader) Word(address uint64) uint64 {
	return binary.LittleEndian.Uint64(r.Fill(address, r.buffer[:]))
}

// Uint32 reads four bytes.
func (r *Reader) Uint32(address uint64) uint32 {
	return binary.LittleEndian.Uint32(r.Fill(address, r.buffer[:4]))
}

// Byte reads one byte.
func (r *Reader) Byte(address uint64) uint8 { return r.Fill(address, r.buffer[:1])[0] }

// Mix is the kernel's mix(), for a print that both halves must compute alike.
func Mix(hash, word uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15
	hash = (hash ^ word) * golden
	return hash ^ hash>>29
}

// CycleFinder is Brent's test, as is_new_in_chain.
type CycleFinder struct{ landmark, steps uint64 }

// Meets takes the next address of a chain, and reports whether the chain has come round.
func (c *CycleFinder) Meets(address uint64) bool {
	if address == c.landmark {
		return true
	}
	if c.steps&(c.steps+1) == 0 {
		c.landmark = address
	}
	c.steps++
	return false
}
