package elffile

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

const (
	storedPageSize, maxStoredPages = 4 << 10, 256
	packedPageSize                 = 64 << 10
	// maxUnpacked bounds what is kept of one compressed section. A zstd section is kept whole, so it may be no larger.
	maxUnpacked   = 512 << 20
	maxZstdWindow = 128 << 20
	// A zlib section gets at most maxCheckpoints of 32 kB each, and no closer than checkpointGap.
	checkpointGap, maxCheckpoints = 256 << 10, 128
	zlibHeaderSize                = 2
)

// Paged reads parts of a section, compressed or not, and caches them until Trim. In a zlib section it remembers
// points to resume from, so that after a Trim a part costs a millisecond and not the whole section.
// A nil Paged is an empty section. It is not safe for concurrent use.
type Paged struct {
	stored         *io.SectionReader
	compression    elf.CompressionType // zero for none
	size, pageSize uint64
	pages          map[uint64][]byte
	cached         int

	stream      io.Reader
	position    uint64
	checkpoints []flate.InflateCheckpoint
}

// Paged returns the section with a name, or nil if there is none or it is past the limits.
// For ".debug_x" it also finds the older ".zdebug_x".
func (f *File) Paged(name string) *Paged {
	section := f.Section(name)
	if section == nil {
		section = f.Section(strings.Replace(name, ".debug_", ".zdebug_", 1))
	}
	if section == nil || section.Type == elf.SHT_NOBITS || section.Offset > uint64(f.Size) {
		return nil
	}
	stored := min(section.FileSize, uint64(f.Size)-section.Offset)
	p := &Paged{size: stored, pageSize: packedPageSize}
	header, _ := f.Bytes(section.Offset, min(stored, 24))
	switch {
	case section.Flags&elf.SHF_COMPRESSED != 0 && len(header) == 24:
		p.compression, p.size = elf.CompressionType(binary.LittleEndian.Uint32(header)), binary.LittleEndian.Uint64(header[8:])
	case strings.HasPrefix(section.Name, ".zdebug_") && len(header) >= 12 && string(header[:4]) == "ZLIB":
		p.compression, p.size, header = elf.COMPRESS_ZLIB, binary.BigEndian.Uint64(header[4:]), header[:12]
	default:
		header, p.pageSize = nil, storedPageSize
	}
	if header != nil && (!plausibleExpansion(stored, p.size) || p.compression != elf.COMPRESS_ZLIB && (p.compression != elf.COMPRESS_ZSTD || p.size > maxUnpacked)) {
		return nil
	}
	p.stored = io.NewSectionReader(f.Reader, int64(section.Offset)+int64(len(header)), int64(stored)-int64(len(header)))
	return p
}

// Size is the section's size once it is decompressed.
func (p *Paged) Size() uint64 {
	if p == nil {
		return 0
	}
	return p.size
}

// Read returns size bytes at an offset, or fewer where the section ends or cannot be read. They must not be changed.
func (p *Paged) Read(offset, size uint64) []byte {
	if offset >= p.Size() {
		return nil
	}
	size = min(size, p.size-offset)
	if p.compression == 0 && size > storedPageSize {
		data := make([]byte, size)
		n, _ := p.stored.ReadAt(data, int64(offset))
		return data[:n]
	}
	data := p.Rest(offset)
	if uint64(len(data)) >= size {
		return data[:size:size]
	}
	data = append(make([]byte, 0, size), data...)
	for uint64(len(data)) < size {
		more := p.Rest(offset + uint64(len(data)))
		if len(more) == 0 {
			break
		}
		data = append(data, more[:min(len(more), int(size)-len(data))]...)
	}
	return data
}

// Rest returns, without copying, the bytes from an offset to the end of its page.
func (p *Paged) Rest(offset uint64) []byte {
	if offset >= p.Size() {
		return nil
	}
	start := offset &^ (p.pageSize - 1)
	page, cached := p.pages[start]
	if !cached {
		if p.compression == 0 && len(p.pages) >= maxStoredPages || p.cached > maxUnpacked {
			p.pages, p.cached = nil, 0
		}
		if p.compression == 0 {
			page = p.load(io.NewSectionReader(p.stored, int64(start), storedPageSize), start)
		} else {
			page = p.unpack(start)
		}
	}
	return page[min(offset-start, uint64(len(page))):]
}

// load caches the page at start. A page that cannot be read whole ends the section.
func (p *Paged) load(r io.Reader, start uint64) []byte {
	page := make([]byte, min(p.pageSize, p.size-start))
	n, err := io.ReadFull(r, page)
	if err != nil {
		p.size = start + uint64(n)
	}
	if p.pages == nil {
		p.pages = map[uint64][]byte{}
	}
	p.cached += len(page) - len(p.pages[start])
	p.pages[start] = page[:n]
	return page[:n]
}

func (p *Paged) unpack(start uint64) []byte {
	// Pages on the way are kept if they would be dear to get again, or if the reader has shown that it jumps about.
	keep := p.compression != elf.COMPRESS_ZLIB || p.stream != nil && start < p.position
	if err := p.seekBefore(start); err != nil {
		p.size = 0
	}
	for start < p.size {
		if at := p.position; at == start || keep && at%packedPageSize == 0 {
			page := p.load(p.stream, at)
			if p.position += uint64(len(page)); at == start {
				return page
			}
			continue
		}
		n, err := io.CopyN(io.Discard, p.stream, int64(packedPageSize-p.position%packedPageSize))
		if p.position += uint64(n); err != nil {
			p.size = p.position
		}
	}
	p.stream = nil
	return nil
}

// seekBefore puts the stream at the nearest known point that is not after offset.
func (p *Paged) seekBefore(offset uint64) (err error) {
	passed := sort.Search(len(p.checkpoints), func(i int) bool { return uint64(p.checkpoints[i].UncompressedOffset) > offset })
	var from flate.InflateCheckpoint
	if passed > 0 {
		from = p.checkpoints[passed-1]
	}
	if p.stream != nil && uint64(from.UncompressedOffset) <= p.position && p.position <= offset {
		return nil
	}
	p.position = uint64(from.UncompressedOffset)
	if p.compression == elf.COMPRESS_ZSTD {
		// With a concurrency of one the decoder starts no goroutine, and needs no closing.
		p.stream, err = zstd.NewReader(p.input(0), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return err
	}
	options := []flate.ReaderOpt{flate.WithEobCallback(p.noteCheckpoint)}
	if passed > 0 {
		options = append(options, flate.WithResumeFrom(from))
	}
	p.stream = flate.NewReaderOpts(p.input(zlibHeaderSize+from.CompressedOffset), options...)
	return nil
}

func (p *Paged) input(offset int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(p.stored, offset, p.stored.Size()), 16<<10)
}

func (p *Paged) noteCheckpoint(point flate.InflateCheckpoint) {
	last := int64(0)
	if len(p.checkpoints) > 0 {
		last = p.checkpoints[len(p.checkpoints)-1].UncompressedOffset
	}
	if !point.Final && point.UncompressedOffset-last >= int64(max(checkpointGap, p.size/maxCheckpoints)) {
		point.Window = slices.Clone(point.Window)
		p.checkpoints = append(p.checkpoints, point)
	}
}

// Trim frees the cached pages.
func (p *Paged) Trim() {
	if p != nil {
		p.pages, p.cached, p.stream = nil, 0, nil
	}
}

// Memory returns the bytes that are held.
func (p *Paged) Memory() int {
	if p == nil {
		return 0
	}
	return p.cached + len(p.checkpoints)*(32<<10)
}
