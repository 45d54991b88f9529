package elffile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
)

const (
	maxSegments = 1024
	// maxNameBytes bounds both the table of section names and the sum of the names' lengths.
	maxNameBytes = 1 << 20

	segmentHeaderSize, sectionHeaderSize = 56, 64
)

// soundSections reports whether debug/elf can parse the section headers in bounded memory. Left to itself it
// takes any count of sections, decompresses their name table and copies each name however long.
func soundSections(r io.ReaderAt, header *elf.Header64) bool {
	if header.Shentsize != sectionHeaderSize || header.Shstrndx >= header.Shnum {
		return false
	}
	table := make([]byte, int(header.Shnum)*sectionHeaderSize)
	if n, _ := r.ReadAt(table, int64(header.Shoff)); n < len(table) {
		return false
	}
	var holder elf.Section64
	_, _ = binary.Decode(table[int(header.Shstrndx)*sectionHeaderSize:], binary.LittleEndian, &holder)
	if holder.Size > maxNameBytes || elf.SectionFlag(holder.Flags)&elf.SHF_COMPRESSED != 0 {
		return false
	}
	names := make([]byte, holder.Size)
	if n, _ := r.ReadAt(names, int64(holder.Off)); n < len(names) {
		return false
	}
	for total := 0; len(table) > 0; table = table[sectionHeaderSize:] {
		length := bytes.IndexByte(names[min(uint64(binary.LittleEndian.Uint32(table)), holder.Size):], 0)
		if total += length; length < 0 || total > maxNameBytes {
			return false
		}
	}
	return true
}

// pinned serves the header that was checked in place of the file's own, and only as many bytes as sound headers
// take, in case the file changes after the check. debug/elf keeps it for the sections' contents, so the
// allowance ends with the parsing.
type pinned struct {
	r         io.ReaderAt
	header    []byte
	allowance int
	parsed    bool
}

func (p *pinned) ReadAt(data []byte, offset int64) (int, error) {
	if p.parsed {
		return p.r.ReadAt(data, offset)
	}
	if p.allowance -= len(data); p.allowance < 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := p.r.ReadAt(data, offset)
	if offset >= 0 && offset < int64(len(p.header)) {
		copy(data[:n], p.header[offset:])
	}
	return n, err
}

func parseHeaders(r io.ReaderAt, header elf.Header64) (*elf.File, error) {
	source := &pinned{r: r, allowance: 2 * (maxNameBytes + int(header.Shnum)*sectionHeaderSize)}
	source.header, _ = binary.Append(nil, binary.LittleEndian, &header)
	defer func() { source.parsed = true }()
	return elf.NewFile(source)
}
