package elffile

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

const (
	storedPageSize, packedPageSize = 4 << 10, 32 << 10
	// A section's pages take baseCached bytes, and up to maxUnpacked if it is compressed and the reader jumps about.
	// A zstd section cannot be entered in the middle, so it may be no larger than that.
	baseCached, maxUnpacked = 1 << 20, 512 << 20
	// Between two Trims, reads fail once a section has been decompressed maxPasses times over.
	maxPasses = 4
	// Trim leaves the pages of a compressed section that is no larger than keptUnpacked.
	keptUnpacked    = 256 << 10
	maxZstdWindow   = 128 << 20
	checkpointBytes = 32 << 10
	zlibHeaderSize  = 2
)

// Paged reads parts of a section, compressed or not. Reading in order of offset takes little memory, however large
// the section. In a zlib section it remembers points to resume from, so that a part need not cost the whole.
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
	// farthest is the highest position since the last Trim, and repeated counts what was decompressed again below it.
	farthest, repeated uint64
}

// Paged returns the section with a name, or nil if there is none or it is past the limits.
// For ".debug_x" it also finds the older ".zdebug_x".
func (f *File) Paged(name string) *Paged {
	var section *elf.Section
	older := strings.Replace(name, ".debug_", ".zdebug_", 1)
	// gcc gives each type unit of a .dwo file a section of the same name, and puts the compile unit in the last.
	for _, candidate := range f.Sections {
		if candidate.Name == name || candidate.Name == older {
			section = candidate
		}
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
		at := offset + uint64(len(data))
		if _, cached := p.pages[at]; !cached && p.compression != 0 && at%packedPageSize == 0 && size-uint64(len(data)) > packedPageSize {
			// The middle of a long read is seldom wanted again, so it goes past the cache.
			n := p.unpack(data[len(data):][:packedPageSize], at)
			if data = data[:len(data)+n]; n < packedPageSize {
				break
			}
			continue
		}
		more := p.Rest(at)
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
		page = make([]byte, min(p.pageSize, p.size-start))
		var n int
		if p.compression == 0 {
			n, _ = p.stored.ReadAt(page, int64(start))
		} else {
			n = p.unpack(page, start)
		}
		if page = page[:n]; n > 0 {
			p.keep(page, start)
		}
	}
	return page[min(offset-start, uint64(len(page))):]
}

// keep caches a page. The cache grows with the work that a larger one would have saved, and starts afresh when full.
func (p *Paged) keep(page []byte, start uint64) {
	if p.pages == nil || uint64(p.cached) >= min(baseCached+2*p.repeated, maxUnpacked) {
		p.pages, p.cached = map[uint64][]byte{}, 0
	}
	p.pages[start], p.cached = page, p.cached+len(page)
}

// unpack decompresses the page at start, and returns how much of it there is.
func (p *Paged) unpack(page []byte, start uint64) int {
	if p.repeated > maxPasses*max(p.size, smallSection) {
		return 0
	}
	if err := p.seekBefore(start); err != nil {
		p.size = 0
	}
	spare := page
	if len(spare) < packedPageSize && p.position < start {
		spare = make([]byte, packedPageSize)
	}
	for p.position < start && start < p.size {
		at := p.position
		if _, cached := p.pages[at]; !cached && at%packedPageSize == 0 && p.repeated > p.size/2 {
			// The reader jumps about so much that it is cheaper to keep everything.
			passed := make([]byte, packedPageSize)
			p.keep(passed[:p.advance(passed)], at)
		} else {
			p.advance(spare[:packedPageSize-at%packedPageSize])
		}
	}
	if start >= p.size {
		return 0
	}
	return p.advance(page)
}

// advance reads on in the stream. The section ends where that fails.
func (p *Paged) advance(buffer []byte) int {
	n, err := io.ReadFull(p.stream, buffer)
	if p.position < p.farthest {
		p.repeated += uint64(n)
	}
	p.position += uint64(n)
	p.farthest = max(p.farthest, p.position)
	if err != nil {
		p.size, p.stream = p.position, nil
	}
	return n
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
	// So both their memory and the way from the nearest grow as the square root of the size.
	gap := max(2*checkpointBytes, 64*math.Sqrt(float64(p.size)))
	if !point.Final && float64(point.UncompressedOffset-last) >= gap {
		point.Window = slices.Clone(point.Window)
		p.checkpoints = append(p.checkpoints, point)
	}
}

// Trim frees the cached pages, unless they are few and dear.
func (p *Paged) Trim() {
	if p == nil {
		return
	}
	p.stream, p.farthest, p.repeated = nil, 0, 0
	if p.compression == 0 || p.size > keptUnpacked {
		p.pages, p.cached = nil, 0
	}
}

// Memory returns the bytes that are held.
func (p *Paged) Memory() int {
	if p == nil {
		return 0
	}
	return p.cached + len(p.checkpoints)*checkpointBytes
}
