package namecache

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// A record's head is three 32-bit words: the checksum of all after the first, the record's size, and the file offset.
const (
	sizeAt, offsetAt, headBytes = 4, 8, 12
	maxRecordBytes              = 64 << 10
)

// appendRecord leaves out the location's object and address, which the file's headers give.
func appendRecord(data []byte, offset uint32, l *stack.Location) []byte {
	start := len(data)
	data = stacktable.AppendNames(append(data, make([]byte, headBytes)...), l, func(data []byte, text string) []byte {
		return append(binary.AppendUvarint(data, uint64(len(text))), text...)
	})
	record := data[start:]
	binary.LittleEndian.PutUint32(record[sizeAt:], uint32(len(record)))
	binary.LittleEndian.PutUint32(record[offsetAt:], offset)
	binary.LittleEndian.PutUint32(record, crc32.ChecksumIEEE(record[sizeAt:]))
	return data
}

// parseHead returns zeros for what is no head.
func parseHead(data []byte) (offset, size uint32, ok bool) {
	if len(data) < headBytes {
		return 0, 0, false
	}
	if size = binary.LittleEndian.Uint32(data[sizeAt:]); size <= headBytes || size > maxRecordBytes {
		return 0, 0, false
	}
	return binary.LittleEndian.Uint32(data[offsetAt:]), size, true
}

// decode completes a location, if the record is whole and is that of the offset. Equal strings are shared through texts.
func decode(record []byte, offset uint32, into *stack.Location, texts map[string]string) bool {
	stated, size, ok := parseHead(record)
	if !ok || stated != offset || int(size) != len(record) || binary.LittleEndian.Uint32(record) != crc32.ChecksumIEEE(record[sizeAt:]) {
		return false
	}
	c, l := cursor.Cursor{Data: record[headBytes:]}, *into
	stacktable.ReadNames(&c, &l, func(c *cursor.Cursor) string {
		bytes := c.Bytes(c.ULEB())
		text, known := texts[string(bytes)]
		if !known {
			text = string(bytes)
			texts[text] = text
		}
		return text
	})
	if c.Overrun || c.More() || l.Kind > stack.Script {
		return false
	}
	*into = l
	return true
}
