package debuginfo

import (
	"bytes"
	"encoding/binary"
)

// cursor decodes bytes. Past their end it yields zeros and sets short, which callers check before they trust a result.
type cursor struct {
	data  []byte
	at    int
	short bool
}

func (c *cursor) more() bool { return c.at < len(c.data) }

func (c *cursor) fail() { c.at, c.short = len(c.data), true }

func (c *cursor) skip(n uint64) {
	if n > uint64(len(c.data)-c.at) {
		c.fail()
		return
	}
	c.at += int(n)
}

func (c *cursor) bytes(n uint64) []byte {
	start := c.at
	if c.skip(n); c.short {
		return nil
	}
	return c.data[start:c.at]
}

func (c *cursor) byte() uint8 {
	if c.at >= len(c.data) {
		c.short = true
		return 0
	}
	c.at++
	return c.data[c.at-1]
}

// fixed reads a little-endian number of up to eight bytes.
func (c *cursor) fixed(size int) (value uint64) {
	if c.at+8 <= len(c.data) {
		value = binary.LittleEndian.Uint64(c.data[c.at:]) & (1<<(8*uint(size)) - 1)
		c.at += size
		return value
	}
	for i, b := range c.bytes(uint64(size)) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

func (c *cursor) uleb() (value uint64) {
	for shift := uint(0); c.at < len(c.data); shift += 7 {
		b := c.data[c.at]
		c.at++
		if value |= uint64(b&0x7f) << shift; b < 0x80 {
			return value
		}
	}
	c.short = true
	return 0
}

func (c *cursor) sleb() int64 {
	start := c.at
	value := int64(c.uleb())
	unused := uint(max(0, 64-7*(c.at-start)))
	return value << unused >> unused
}

func (c *cursor) text() []byte {
	length := bytes.IndexByte(c.data[c.at:], 0)
	if length < 0 {
		c.fail()
		return nil
	}
	c.at += length + 1
	return c.data[c.at-length-1 : c.at-1]
}

// length reads the field that begins a unit or a table, which also tells the size of offsets in it.
func (c *cursor) length() (length uint64, offsetSize int) {
	if length = c.fixed(4); length == 0xffffffff {
		return c.fixed(8), 8
	}
	return length, 4
}
