package jitdump

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	magic                                        = "DTiJ"
	headerBytes, headerSizeAt                    = 40, 8
	codeLoad, codeMove, debugInfo, unwindingInfo = 0, 1, 2, 4
	// A record starts with its kind, its size and a time. These are offsets from its start.
	prefixBytes, sizeAt                             = 16, 4
	loadAddress, loadSize, loadIndex, loadEnd       = 32, 40, 48, 56
	moveAddress, moveIndex, moveEnd                 = 40, 56, 64
	debugAddress, debugEnd                          = 16, 32
	unwindingSize, unwindingIndexSize, unwindingEnd = 16, 24, 40

	maxFileBytes, maxEntries, maxNameBytes, maxDebugBytes = 4 << 30, 1 << 20, 4 << 10, 4 << 20
)

var le = binary.LittleEndian

// entry is some code. Its name and its lines stay in the file.
type entry struct {
	start, size, index uint64
	// loadedAt is the address that its lines are stated for.
	loadedAt uint64
	// These are in the file. lines and frames, which is an .eh_frame, may be empty.
	name, lines, frames extent
}

type extent struct{ offset, size int64 }

// dump follows a file as it grows.
type dump struct {
	r io.ReaderAt
	// read is the offset after the last whole record.
	read int64
	// piece is the buffer of readAhead.
	piece []byte
	// entries has the latest last.
	entries []entry
	// lines and frames come before the code that they describe.
	lines, frames extent
	linesFor      uint64
	// shift is what the writer has added to the addresses of lines.
	shift uint64

	hasFrames bool
	tables    map[extent]*unwindtables.File
}

func (d *dump) bytes(e extent) []byte {
	data := make([]byte, e.size)
	n, _ := d.r.ReadAt(data, e.offset)
	return data[:n]
}

// update leaves a record that is not whole to be read again. It stops for good at one that is malformed.
func (d *dump) update() {
	if d.read == 0 {
		header := d.bytes(extent{0, headerBytes})
		if len(header) < headerBytes || string(header[:len(magic)]) != magic {
			return
		}
		d.read = max(headerBytes, int64(le.Uint32(header[headerSizeAt:])))
		// V8, which marks the header's padding, counts in the ELF header that "perf inject" puts before the code.
		const paddingAt, v8Mark, elfHeaderBytes = 16, 0xdeadbeef, 64
		if le.Uint32(header[paddingAt:]) == v8Mark {
			d.shift = elfHeaderBytes
		}
	}
	for d.readAhead() {
	}
}

// readAhead takes the records that begin in one piece of the file, and reports whether more may follow. Of a record
// that reaches past the piece it reads only the last byte, since a sparse file can make one of any size.
func (d *dump) readAhead() bool {
	const pieceBytes = 64 << 10
	if d.piece == nil {
		d.piece = make([]byte, pieceBytes)
	}
	n, _ := d.r.ReadAt(d.piece, d.read)
	for rest := d.piece[:n]; n < pieceBytes || len(rest) >= moveEnd; {
		var head [moveEnd]byte
		copy(head[:], rest)
		size := int64(le.Uint32(head[sizeAt:]))
		if size < prefixBytes || d.read+size > maxFileBytes ||
			size > int64(len(rest)) && (n < pieceBytes || len(d.bytes(extent{d.read + size - 1, 1})) == 0) {
			return false
		}
		d.add(head[:], extent{d.read, size})
		d.read, rest = d.read+size, rest[min(size, int64(len(rest))):]
	}
	return true
}

func (d *dump) add(head []byte, record extent) {
	field := func(offset int) uint64 { return le.Uint64(head[offset:]) }
	switch kind := le.Uint32(head); {
	case kind == debugInfo && record.size >= debugEnd && record.size <= maxDebugBytes:
		d.lines, d.linesFor = extent{record.offset + debugEnd, record.size - debugEnd}, field(debugAddress)
	case kind == unwindingInfo && record.size >= unwindingEnd && record.size <= maxDebugBytes:
		// The index follows the frames, as perf reads it and JITs write it, although the specification has it first.
		if size := field(unwindingSize) - field(unwindingIndexSize); size <= uint64(record.size-unwindingEnd) {
			d.frames, d.hasFrames = extent{record.offset + unwindingEnd, int64(size)}, d.hasFrames || size > 0
		}
	case kind == codeLoad && record.size > loadEnd:
		e := entry{start: field(loadAddress), size: field(loadSize), index: field(loadIndex), loadedAt: field(loadAddress), frames: d.frames}
		e.name = extent{record.offset + loadEnd, min(record.size-loadEnd, maxNameBytes)}
		if d.linesFor == e.start {
			e.lines = d.lines
		}
		d.entries, d.lines, d.frames = append(d.entries, e), extent{}, extent{}
	case kind == codeMove && record.size >= moveEnd:
		// Indexes rise, and a move keeps the place of its code among them.
		at, found := slices.BinarySearchFunc(d.entries, field(moveIndex), func(e entry, index uint64) int { return int(int64(e.index - index)) })
		if found {
			moved := d.entries[at]
			moved.start, moved.index = field(moveAddress), d.entries[len(d.entries)-1].index
			d.entries = append(d.entries, moved)
		}
	}
	if len(d.entries) > maxEntries {
		d.entries = slices.Delete(d.entries, 0, maxEntries/2)
	}
}

// locate takes addresses in order. Where entries overlap, the later holds.
func (d *dump) locate(addresses []uint64) []*stack.Location {
	locations := make([]*stack.Location, len(addresses))
	// next leads past the addresses that have a name, so that each is visited once however many entries cover it.
	next := make([]int, len(addresses)+1)
	for i := range next {
		next[i] = i
	}
	unnamed := func(i int) int {
		for next[i] != i {
			next[i], i = next[next[i]], next[next[i]]
		}
		return i
	}
	for _, e := range slices.Backward(d.entries) {
		first, _ := slices.BinarySearch(addresses, e.start)
		var name, lines []byte
		for i := unnamed(first); i < len(addresses) && addresses[i]-e.start < e.size; i = unnamed(i) {
			if name == nil {
				name, _, _ = bytes.Cut(d.bytes(e.name), []byte{0})
				lines = d.bytes(e.lines)
			}
			line := stack.Line{Function: string(name), SystemName: string(name)}
			if bytes.HasPrefix(name, []byte("_Z")) {
				line.Function = symbolize.Demangle(line.Function)
			}
			line.File, line.Line = lineAt(lines, e.loadedAt+d.shift, e.size, addresses[i]-e.start)
			locations[i] = &stack.Location{
				Kind: stack.JIT, Address: addresses[i], FunctionStart: e.start, FunctionEnd: e.start + e.size, Lines: []stack.Line{line},
			}
			next[i] = i + 1
		}
	}
	for i := range locations {
		if locations[i] == nil {
			locations[i] = &stack.Location{Kind: stack.JIT, Address: addresses[i]}
		}
	}
	return locations
}

// lineAt searches rows of an address, a line, a column and a file. A file of one byte 0xff repeats the one before.
// A row outside the code condemns them all: some versions of V8 write freed memory in place of a file's name.
func lineAt(rows []byte, start, size, offset uint64) (file string, line int) {
	const lineInRow, fileInRow = 8, 16
	var last, found []byte
	for len(rows) > fileInRow {
		at, number := le.Uint64(rows)-start, le.Uint32(rows[lineInRow:])
		if at > size {
			return "", 0
		}
		var named []byte
		if named, rows, _ = bytes.Cut(rows[fileInRow:], []byte{0}); string(named) != "\xff" {
			last = named
		}
		if at <= offset {
			found, line = last, int(number)
		}
	}
	return string(found[:min(len(found), maxNameBytes)]), line
}
