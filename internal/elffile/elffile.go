// Package elffile reads untrusted x86-64 ELF files within stated bounds. It reads and never maps,
// so a file that shrinks under it gives an error and not a signal.
package elffile

import (
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
)

const (
	// MaxSectionSize bounds a section or segment once it is decompressed.
	MaxSectionSize = 2 << 30
	// A compressed section may grow to smallSection bytes, or to maxExpansion times its stored size.
	maxExpansion = 64
	smallSection = 16 << 20
	maxNoteSize  = 1 << 20
	noteBuildID  = 3
	// maxIDSize bounds a build id, which is copied into every profile that has a frame in the file.
	maxIDSize = 256
)

// ErrNotELF is returned for a file that is not a 64-bit x86 ELF file.
var ErrNotELF = errors.New("not an x86-64 ELF file")

// File is an ELF file's headers and the means to read the rest. It is safe for concurrent use.
type File struct {
	*elf.File
	Reader io.ReaderAt
	Size   int64

	findExports sync.Once
	exports     *Exports
}

// ReadAt lets a File be given to what opens a reader, which then shares its headers.
func (f *File) ReadAt(into []byte, offset int64) (int, error) { return f.Reader.ReadAt(into, offset) }

// Open parses the headers. A file whose section headers are damaged still runs, so it is opened as if it had none.
func Open(r io.ReaderAt, size int64) (file *File, err error) {
	if parsed, ok := r.(*File); ok && parsed.Size == size {
		return parsed, nil
	}
	defer Guard(&err)
	contents := io.NewSectionReader(r, 0, size)
	var header elf.Header64
	if err := binary.Read(contents, binary.LittleEndian, &header); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("read ELF header: %w", err)
	}
	if string(header.Ident[:6]) != elf.ELFMAG+"\x02\x01" || elf.Machine(header.Machine) != elf.EM_X86_64 {
		return nil, ErrNotELF
	}
	if header.Phnum > maxSegments || header.Phnum > 0 && header.Phentsize != segmentHeaderSize {
		return nil, fmt.Errorf("parse ELF headers: %d program headers of %d bytes", header.Phnum, header.Phentsize)
	}
	if end := header.Phoff + uint64(header.Phnum)*segmentHeaderSize; header.Phnum > 0 && end > uint64(size) {
		return nil, fmt.Errorf("truncated: its program headers end at byte %d of %d", end, size)
	}
	var parsed *elf.File
	if soundSections(contents, &header) {
		parsed, _ = parseHeaders(contents, header)
	}
	if parsed == nil {
		header.Shoff, header.Shnum, header.Shstrndx = 0, 0, 0
		if parsed, err = parseHeaders(contents, header); err != nil {
			return nil, fmt.Errorf("parse ELF headers: %w", err)
		}
	}
	return &File{File: parsed, Reader: r, Size: size}, nil
}

// Guard, when deferred, turns a panic in a parser into an error.
func Guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("malformed file: %v", cause)
	}
}

// Bytes reads size bytes at a file offset.
func (f *File) Bytes(offset, size uint64) ([]byte, error) {
	if size > MaxSectionSize || offset > uint64(f.Size) || size > uint64(f.Size)-offset {
		return nil, fmt.Errorf("%d bytes at %#x lie outside the file or exceed the limit", size, offset)
	}
	data := make([]byte, size)
	if n, err := f.Reader.ReadAt(data, int64(offset)); n < len(data) {
		return nil, fmt.Errorf("read %d bytes at %#x: %w", size, offset, err)
	}
	return data, nil
}

// SectionData returns a section's bytes, decompressed, or nil if the file has no such section.
func (f *File) SectionData(name string) (data []byte, err error) {
	defer Guard(&err)
	section := f.Section(name)
	if section == nil || section.Type == elf.SHT_NOBITS {
		return nil, nil
	}
	if section.Flags&elf.SHF_COMPRESSED == 0 {
		return f.Bytes(section.Offset, section.FileSize)
	}
	stored := min(section.FileSize, uint64(f.Size))
	if !plausibleExpansion(stored, section.Size) {
		return nil, fmt.Errorf("section %s expands from %d to %d bytes, past the limit", name, stored, section.Size)
	}
	data = make([]byte, section.Size)
	if _, err := io.ReadFull(section.Open(), data); err != nil {
		return nil, fmt.Errorf("decompress %s: %w", name, err)
	}
	return data, nil
}

func plausibleExpansion(stored, size uint64) bool {
	return size <= min(MaxSectionSize, max(smallSection, stored*maxExpansion))
}

// AddressOf converts a file offset to the address that the file states for it.
func (f *File) AddressOf(offset uint64) (uint64, bool) {
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && offset-p.Off < p.Filesz {
			return offset - p.Off + p.Vaddr, true
		}
	}
	return 0, false
}

// OffsetOf converts a stated address to its file offset.
func (f *File) OffsetOf(address uint64) (uint64, bool) {
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && address-p.Vaddr < p.Filesz {
			return address - p.Vaddr + p.Off, true
		}
	}
	return 0, false
}

// BuildID returns the GNU build id in hex, or "".
func (f *File) BuildID() string {
	if s := f.Section(".note.gnu.build-id"); s != nil {
		if id := f.buildIDAt(s.Offset, s.FileSize); id != "" {
			return id
		}
	}
	for _, p := range f.Progs {
		if p.Type == elf.PT_NOTE {
			if id := f.buildIDAt(p.Off, p.Filesz); id != "" {
				return id
			}
		}
	}
	return ""
}

func (f *File) buildIDAt(offset, size uint64) string {
	notes, err := f.Bytes(offset, min(size, maxNoteSize))
	if err != nil {
		return ""
	}
	return BuildIDIn(notes)
}

// BuildIDIn returns the GNU build id among ELF notes, in hex, or "".
func BuildIDIn(notes []byte) string {
	return hex.EncodeToString(idIn(notes, "GNU\x00", noteBuildID))
}

// idIn returns the content of the first note of an owner and a type that is short enough for an id, or nil.
func idIn(notes []byte, owner string, kind uint32) []byte {
	for id := range Notes(notes, owner, kind) {
		if len(id) <= maxIDSize {
			return id
		}
	}
	return nil
}

// Notes yields the content of each note of a type and an owner, whose name includes its NUL.
func Notes(notes []byte, owner string, kind uint32) iter.Seq[[]byte] {
	const headerSize = 12
	return func(yield func([]byte) bool) {
		for rest := notes; len(rest) >= headerSize; {
			nameSize, size := uint64(binary.LittleEndian.Uint32(rest)), uint64(binary.LittleEndian.Uint32(rest[4:]))
			start := headerSize + (nameSize+3)&^3
			if start+size > uint64(len(rest)) {
				return
			}
			if binary.LittleEndian.Uint32(rest[8:]) == kind && string(rest[headerSize:][:nameSize]) == owner && !yield(rest[start:start+size]) {
				return
			}
			rest = rest[min(start+(size+3)&^3, uint64(len(rest))):]
		}
	}
}
