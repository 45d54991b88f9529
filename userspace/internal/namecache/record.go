package namecache

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/stack"
)

// A record's head is three 32-bit words: the checksum of all after the first, the record's size, and the file offset.
const (
	sizeAt, offsetAt, headBytes = 4, 8, 12
	maxRecordBytes              = 64 << 10
	// leastLineBytes is that of a line whose fields are all empty.
	leastLineBytes = 7
)

func textsOf(l *stack.Line) [4]*string {
	return [...]*string{&l.Function, &l.SystemName, &l.Package, &l.File}
}

func numbersOf(l *stack.Line) [3]*int { return [...]*int{&l.Line, &l.Column, &l.StartLine} }

// appendRecord leaves out the location's object and address, which the file's headers give.
func appendRecord(data []byte, offset uint32, l *stack.Location) []byte {
	start, approximate := len(data), byte(0)
	if l.Approximate {
		approximate = 1
	}
	data = append(append(data, make([]byte, headBytes)...), byte(l.Kind), approximate)
	data = binary.AppendUvarint(binary.AppendUvarint(data, l.FunctionStart), l.FunctionEnd)
	data = binary.AppendUvarint(data, uint64(len(l.Lines)))
	for i := range l.Lines {
		for _, text := range textsOf(&l.Lines[i]) {
			data = append(binary.AppendUvarint(data, uint64(len(*text))), *text...)
		}
		for _, number := range numbersOf(&l.Lines[i]) {
			data = binary.AppendUvarint(data, uint64(*number))
		}
	}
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
	l.Kind, l.Approximate, l.FunctionStart, l.FunctionEnd = stack.Kind(c.Byte()), c.Byte() != 0, c.ULEB(), c.ULEB()
	count := c.ULEB()
	if count > uint64(len(c.Rest())/leastLineBytes) {
		return false
	}
	if l.Lines = nil; count > 0 {
		l.Lines = make([]stack.Line, count)
	}
	for i := range l.Lines {
		for _, text := range textsOf(&l.Lines[i]) {
			bytes := c.Bytes(c.ULEB())
			if *text, ok = texts[string(bytes)]; !ok {
				*text = string(bytes)
				texts[*text] = *text
			}
		}
		for _, number := range numbersOf(&l.Lines[i]) {
			*number = int(c.ULEB())
		}
	}
	if c.Overrun || c.More() || l.Kind > stack.Script {
		return false
	}
	*into = l
	return true
}
