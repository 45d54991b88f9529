package unwindtables

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	maxSectionSize = 256 << 20
	// maxHeldSize bounds a .debug_frame that has to be kept in memory: one that is compressed, or in another file.
	maxHeldSize = 64 << 20
	maxFDEs     = 4 << 20
	// maxFruitless is how many records may pass without a sound FDE, before the rest is taken for zeros or junk.
	maxFruitless = 1 << 16
)

// section is an .eh_frame or a .debug_frame.
type section struct {
	data    io.ReaderAt
	size    uint64
	address uint64
	bases   bases
	debug   bool
	// bias turns the section's addresses into the file's.
	bias uint64
	// header is nil if there is no usable index in the file.
	header *header
	// scanned is an index made by reading every record.
	scanned func() ([]indexEntry, error)
}

// header is the sorted index in .eh_frame_hdr: pairs of 32-bit distances from the header, to code and to its FDE.
type header struct {
	entries *io.SectionReader
	count   int
	address uint64
}

// indexEntry says where a function starts, and where in the section its FDE is.
type indexEntry struct{ start, record uint64 }

func newSection(data io.ReaderAt, size, address uint64, bases bases) *section {
	s := &section{data: data, size: min(size, maxSectionSize), address: address, bases: bases}
	s.scanned = sync.OnceValues(s.scan)
	return s
}

// ehFrame finds the file's .eh_frame as the program's own unwinder would, through PT_GNU_EH_FRAME, or else by name.
func ehFrame(file *elffile.File) *section {
	bases := fileBases(file)
	address, index := readHeader(file, bases)
	named := file.Section(".eh_frame")
	if named != nil && (named.Type == elf.SHT_NOBITS || named.Size == 0) {
		named = nil
	}
	offset, size := loadedRange(file, address)
	switch {
	case address != 0 && size != 0:
		// The index may name records beyond the named section, as BOLT's does.
		if named != nil && named.Addr == address && index == nil {
			size = min(size, named.Size)
		}
	case named != nil && named.Offset < uint64(file.Size):
		address, offset, size, index = named.Addr, named.Offset, min(named.Size, uint64(file.Size)-named.Offset), nil
	default:
		return nil
	}
	s := newSection(io.NewSectionReader(file.Reader, int64(offset), int64(size)), size, address, bases)
	s.header = index
	return s
}

// loadedRange returns the file offset of an address, and how many bytes of its segment the file holds from there.
func loadedRange(file *elffile.File, address uint64) (offset, size uint64) {
	for _, p := range file.Progs {
		if into := address - p.Vaddr; p.Type == elf.PT_LOAD && into < p.Filesz && p.Off+into < uint64(file.Size) {
			return p.Off + into, min(p.Filesz-into, uint64(file.Size)-p.Off-into)
		}
	}
	return 0, 0
}

// readLoaded reads up to size bytes at an address. It returns fewer at the end of a segment, and none on an error.
func readLoaded(file *elffile.File, address, size uint64) []byte {
	offset, available := loadedRange(file, address)
	data, _ := file.Bytes(offset, min(size, available))
	return data
}

func fileBases(file *elffile.File) bases {
	b := bases{load: func(address uint64) (uint64, bool) {
		word := cursor.Cursor{Data: readLoaded(file, address, 8)}
		return word.Unsigned(8), word.Err() == nil
	}}
	if text := file.Section(".text"); text != nil {
		b.text = text.Addr
	}
	if got := file.Section(".got"); got != nil {
		b.data = got.Addr
	}
	return b
}

// readHeader returns the address of .eh_frame, or zero, and its index, or nil.
func readHeader(file *elffile.File, bases bases) (uint64, *header) {
	const longestHeader, usualEncoding = 32, encodingDataRelative | (encodingSigned + 1)
	i := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_GNU_EH_FRAME && p.Filesz > 0 })
	if i < 0 {
		return 0, nil
	}
	bases.data = file.Progs[i].Vaddr
	f := fields{Cursor: cursor.Cursor{Data: readLoaded(file, bases.data, longestHeader)}, address: bases.data}
	version, frameEncoding, countEncoding, tableEncoding := f.Byte(), f.Byte(), f.Byte(), f.Byte()
	address := f.pointer(frameEncoding, &bases, 0)
	if version != 1 || f.err() != nil {
		return 0, nil
	}
	count := f.number(countEncoding)
	offset, size := loadedRange(file, bases.data+uint64(f.Position))
	if tableEncoding != usualEncoding || f.err() != nil || count == 0 || count > min(maxFDEs, size/8) {
		return address, nil
	}
	return address, &header{io.NewSectionReader(file.Reader, int64(offset), int64(8*count)), int(count), bases.data}
}

// debugFrame reads the .debug_frame that holder has for a file, or returns nil.
func debugFrame(file, holder *elffile.File) *section {
	named := holder.Section(".debug_frame")
	// BOLT moves code and leaves .debug_frame as it was.
	if named == nil || named.Size == 0 || named.Type == elf.SHT_NOBITS || named.Offset >= uint64(holder.Size) || file.Section(".note.bolt_info") != nil {
		return nil
	}
	data := io.NewSectionReader(holder.Reader, int64(named.Offset), int64(min(named.Size, uint64(holder.Size)-named.Offset)))
	if holder != file || named.Flags&elf.SHF_COMPRESSED != 0 {
		if named.Size > maxHeldSize {
			return nil
		}
		held, err := holder.SectionData(".debug_frame")
		if err != nil {
			return nil
		}
		data = io.NewSectionReader(bytes.NewReader(held), 0, int64(len(held)))
	}
	s := newSection(data, uint64(data.Size()), 0, fileBases(file))
	// Prelinking moves a library and not its debug file.
	s.debug, s.bias = true, baseAddress(file)-baseAddress(holder)
	return s
}

func baseAddress(file *elffile.File) uint64 {
	for _, p := range file.Progs {
		if p.Type == elf.PT_LOAD {
			return p.Vaddr
		}
	}
	return 0
}

// scan indexes every FDE that has code. It passes terminators and bad records, and stops at a bad length.
func (s *section) scan() ([]indexEntry, error) {
	var entries []indexEntry
	records := recordReader{section: s}
	for offset, fruitless := uint64(0), 0; offset < s.size && len(entries) < maxFDEs && fruitless < maxFruitless; fruitless++ {
		record, err := records.read(offset)
		if errors.Is(err, errMalformed) {
			break
		}
		var d fde
		if err == nil && record.isFDE {
			err = records.parseFDE(&d, record)
		}
		if err != nil && !errors.Is(err, errMalformed) {
			return nil, err
		}
		// A linker leaves the FDE of a function that it dropped at address zero.
		if err == nil && record.isFDE {
			if fruitless = 0; d.start < d.end && d.start != 0 && !d.describesHaskell() {
				entries = append(entries, indexEntry{d.start, offset})
			}
		}
		offset = record.next
	}
	slices.SortFunc(entries, func(a, b indexEntry) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.record, a.record))
	})
	return entries, nil
}

// read reads the index's entries from first on into buffer, and appends them. Their records are addresses.
func (h *header) read(entries []indexEntry, buffer []byte, first int) ([]indexEntry, error) {
	if n, err := h.entries.ReadAt(buffer, 8*int64(first)); n < len(buffer) {
		return nil, fmt.Errorf("read .eh_frame_hdr: %w", err)
	}
	for ; len(buffer) >= 8; buffer = buffer[8:] {
		start, record := int32(binary.LittleEndian.Uint32(buffer)), int32(binary.LittleEndian.Uint32(buffer[4:]))
		entries = append(entries, indexEntry{h.address + uint64(start), h.address + uint64(record)})
	}
	return entries, nil
}
