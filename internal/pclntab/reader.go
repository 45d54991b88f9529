package pclntab

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"
)

const (
	blockSize   = 4096
	blockCount  = 64
	maxNameSize = 16 << 10
)

// reader reads a file through a small cache, so that a table of any size costs the same memory.
type reader struct {
	file   io.ReaderAt
	blocks [blockCount]block
}

type block struct {
	start uint64
	data  []byte
}

// Trim frees the cached parts of the file.
func (t *Table) Trim() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for i := range t.reader.blocks {
		if b := &t.reader.blocks[i]; b.data != nil {
			spareBlocks.Put((*[blockSize]byte)(b.data[:blockSize]))
			*b = block{}
		}
	}
}

var spareBlocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

// from returns the bytes from offset to the end of their block. They are valid until the next read.
func (r *reader) from(offset uint64) []byte {
	start := offset &^ (blockSize - 1)
	b := &r.blocks[offset/blockSize%blockCount]
	if b.start != start || len(b.data) == 0 {
		if b.data == nil {
			b.data = spareBlocks.Get().(*[blockSize]byte)[:]
		}
		// Whatever the error, callers see it as missing bytes.
		n, _ := r.file.ReadAt(b.data[:blockSize], int64(start))
		b.start, b.data = start, b.data[:n]
	}
	return b.data[min(offset-start, uint64(len(b.data))):]
}

func (r *reader) read(into []byte, offset uint64) bool {
	for len(into) > 0 {
		n := copy(into, r.from(offset))
		if n == 0 {
			return false
		}
		into, offset = into[n:], offset+uint64(n)
	}
	return true
}

func (r *reader) uint32(offset uint64) (uint32, bool) {
	var data [4]byte
	ok := r.read(data[:], offset)
	return binary.LittleEndian.Uint32(data[:]), ok
}

// uvarint returns the number at *offset and moves past it. It returns zero, which ends a table, on bad input.
func (r *reader) uvarint(offset *uint64) (value uint32) {
	for shift := 0; shift < 32; shift += 7 {
		data := r.from(*offset)
		if len(data) == 0 {
			break
		}
		*offset++
		value |= uint32(data[0]&0x7f) << shift
		if data[0] < 0x80 {
			return value
		}
	}
	return 0
}

// region is a part of the file, such as one of the tables within pclntab.
type region struct{ start, size uint64 }

// text returns the zero-terminated string at an index of a region, or "".
func (r *reader) text(in region, index uint32) string {
	var text []byte
	for at := uint64(index); at < in.size && len(text) < maxNameSize; {
		data := r.from(in.start + at)
		if end := bytes.IndexByte(data, 0); end >= 0 {
			return string(text) + string(data[:end])
		}
		if len(data) == 0 {
			break
		}
		text, at = append(text, data...), at+uint64(len(data))
	}
	return ""
}
