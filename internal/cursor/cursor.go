// Package cursor reads little-endian and LEB128 numbers from untrusted bytes.
package cursor

import (
	"bytes"
	"encoding/binary"
	"errors"
)

var errTruncated = errors.New("truncated data")

// Cursor is a position in Data. A read past the end returns zero, moves to the end and sets Overrun.
type Cursor struct {
	Data     []byte
	Position int
	Overrun  bool
}

// Err returns an error if any read has passed the end.
func (c *Cursor) Err() error {
	if c.Overrun {
		return errTruncated
	}
	return nil
}

// More reports whether any bytes are left.
func (c *Cursor) More() bool { return c.Position < len(c.Data) }

// Rest returns the bytes that are left, without moving.
func (c *Cursor) Rest() []byte { return c.Data[c.Position:] }

// Fail treats the rest as missing.
func (c *Cursor) Fail() { c.Position, c.Overrun = len(c.Data), true }

// Skip passes n bytes, and reports whether they were there.
func (c *Cursor) Skip(n uint64) bool {
	if n > uint64(len(c.Data)-c.Position) {
		c.Fail()
		return false
	}
	c.Position += int(n)
	return true
}

// Bytes returns the next n bytes without copying them.
func (c *Cursor) Bytes(n uint64) []byte {
	if start := c.Position; c.Skip(n) {
		return c.Data[start:c.Position]
	}
	return nil
}

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if c.Position >= len(c.Data) {
		c.Overrun = true
		return 0
	}
	c.Position++
	return c.Data[c.Position-1]
}

// Unsigned reads a number of up to eight bytes.
func (c *Cursor) Unsigned(size int) (value uint64) {
	if size <= 8 && c.Position+8 <= len(c.Data) {
		value = binary.LittleEndian.Uint64(c.Data[c.Position:]) & (1<<(8*uint(size)) - 1)
		c.Position += size
		return value
	}
	for i, b := range c.Bytes(uint64(size)) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

// Signed reads a number of up to eight bytes and extends its sign.
func (c *Cursor) Signed(size int) int64 {
	unused := 64 - 8*size
	return int64(c.Unsigned(size)<<unused) >> unused
}

// ULEB reads an unsigned LEB128 number. Bits beyond 64 are dropped.
func (c *Cursor) ULEB() (value uint64) {
	for shift := uint(0); ; shift += 7 {
		b := c.Byte()
		value |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return value
		}
	}
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	start := c.Position
	value := c.ULEB()
	unused := max(0, 64-7*(c.Position-start))
	return int64(value<<unused) >> unused
}

// Text reads the bytes up to a zero, and passes the zero. With no zero, it is a read past the end.
func (c *Cursor) Text() []byte {
	text := c.Bytes(uint64(bytes.IndexByte(c.Rest(), 0)))
	c.Byte()
	return text
}
