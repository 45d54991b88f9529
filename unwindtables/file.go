// Package unwindtables turns an x86-64 ELF file into rows that say how to step from any of its instructions to the
// caller, and compiles them into a compact table that Go and the kernel read alike. Rows come from .eh_frame,
// .debug_frame, Go's pclntab, or the instructions themselves.
//
// Code is addressed by file offset throughout. The package reads only through the readers that it is given, and
// trusts nothing in them.
package unwindtables

import (
	"cmp"
	"debug/elf"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/pclntab"
)

// maxOffset bounds the code that has rows, since the kernel keeps a file offset in 32 bits.
const maxOffset = 1<<32 - spanSize

// ErrNoRow says that nothing describes the code at an offset.
var ErrNoRow = errors.New("no unwind information")

// File is an ELF file's unwind information, which is read as it is needed. It is safe for concurrent use.
type File struct {
	elf       *elffile.File
	segments  []segment
	debugFile func() (io.ReaderAt, int64)

	ehFrame, debugFrame func() *section
	entry               func() *entryCode
	goTable             func() *pclntab.Table

	// mutex guards locator, which single look-ups share. Compile and Functions each have their own.
	mutex   sync.Mutex
	locator locator
}

// segment is executable code: the file offsets from start to end, whose addresses are greater by shift.
type segment struct{ start, end, shift uint64 }

// Open reads the file's headers. The reader must stay usable for as long as the File is.
func Open(r io.ReaderAt, size int64) (*File, error) {
	parsed, err := elffile.Open(r, size)
	if err != nil {
		return nil, err
	}
	f := &File{elf: parsed, segments: executableSegments(parsed)}
	f.ehFrame = sync.OnceValue(func() *section { return ehFrame(parsed) })
	f.debugFrame = sync.OnceValue(f.findDebugFrame)
	f.entry = sync.OnceValue(f.findEntry)
	f.goTable = sync.OnceValue(func() *pclntab.Table {
		// A damaged table costs the Go code its rows, and leaves the C code its own.
		table, _ := pclntab.Open(parsed)
		return table
	})
	f.locator.file = f
	return f, nil
}

// SetDebugFile names the source of the separate debug file, for its .debug_frame. Call it before any other method.
// The function is called at most once, returns a nil reader if there is no such file, and must not use f.
// The reader is not kept.
func (f *File) SetDebugFile(open func() (r io.ReaderAt, size int64)) { f.debugFile = open }

func (f *File) findDebugFrame() *section {
	// The .debug_frame of a Go program repeats its pclntab, less well.
	if f.goTable() != nil {
		return nil
	}
	if own := debugFrame(f.elf, f.elf); own != nil || f.debugFile == nil {
		return own
	}
	r, size := f.debugFile()
	if r == nil {
		return nil
	}
	holder, err := elffile.Open(r, size)
	if err != nil {
		return nil
	}
	return debugFrame(f.elf, holder)
}

// executableSegments returns the segments in order of offset and without overlap.
func executableSegments(file *elffile.File) []segment {
	var stated, segments []segment
	limit := min(uint64(file.Size), maxOffset)
	for _, p := range file.Progs {
		// The bound on the address keeps that of any offset in the segment from wrapping around.
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && p.Off < limit && p.Vaddr < 1<<64-1<<33 {
			stated = append(stated, segment{p.Off, p.Off + min(p.Filesz, limit-p.Off), p.Vaddr - p.Off})
		}
	}
	slices.SortStableFunc(stated, func(a, b segment) int { return cmp.Compare(a.start, b.start) })
	var covered uint64
	for _, s := range stated {
		if s.start = max(s.start, covered); s.start < s.end {
			segments, covered = append(segments, s), s.end
		}
	}
	return segments
}

func (f *File) segmentAt(offset uint64) (segment, bool) {
	for _, s := range f.segments {
		if s.start <= offset && offset < s.end {
			return s, true
		}
	}
	return segment{}, false
}

// clip returns the part of the segment that lies between two addresses, as offsets.
func (s segment) clip(start, end uint64) (uint64, uint64) {
	return max(start, s.start+s.shift) - s.shift, min(end, s.end+s.shift) - s.shift
}

// RowAt returns the row that the file states for an offset, or ErrNoRow. For a caller, pass an offset inside the
// call: its return address less one. It takes a few small reads, however large the file.
func (f *File) RowAt(offset uint64) (Row, error) {
	s, ok := f.segmentAt(offset)
	if !ok {
		return Row{}, ErrNoRow
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	defer f.locator.endLookup()
	source, _, err := f.locator.locate(offset + s.shift)
	if err != nil || source == nil {
		return Row{}, cmp.Or(err, ErrNoRow)
	}
	var found Row
	err = source.rows(offset+s.shift, func(row *Row) bool {
		found = *row
		return false
	})
	if err != nil || found.End == 0 || found.Start > offset+s.shift {
		return Row{}, cmp.Or(err, ErrNoRow)
	}
	found.Start, found.End = s.clip(found.Start, found.End)
	return found, nil
}

// FunctionAt returns the bounds of the function that holds an offset, where the unwind information tells them.
func (f *File) FunctionAt(offset uint64) (start, end uint64, ok bool) {
	s, ok := f.segmentAt(offset)
	if !ok {
		return 0, 0, false
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	defer f.locator.endLookup()
	_, found, err := f.locator.locate(offset + s.shift)
	if err != nil || found.end == 0 {
		return 0, 0, false
	}
	start, end = s.clip(found.start, found.end)
	return start, end, true
}

// Functions yields the start and end of each function that FunctionAt knows, in order. It stops at a failed read.
func (f *File) Functions() iter.Seq2[uint64, uint64] {
	return func(yield func(start, end uint64) bool) {
		l := locator{file: f}
		for _, s := range f.segments {
			for offset := s.start; offset < s.end; {
				_, found, err := l.locate(offset + s.shift)
				if err != nil || found.end != 0 && found.start == offset+s.shift && !yield(s.clip(found.start, found.end)) {
					return
				}
				offset += min(found.length, s.end-offset)
			}
		}
	}
}
