package capture

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	maxSegments = 4 << 20
	// maxNotesSize has room for 80,000 threads on a processor with the largest register sets.
	maxNotesSize = 1 << 30
	pageSize     = 4096
	// manySegments, as a count, means that the true one is in the first section header.
	manySegments = 0xffff
)

// The reasons for which memory that the process had cannot be read from its core.
var (
	ErrNotDumped = errors.New("left out of the core")
	errCutOff    = errors.New("cut off the end of the core")
)

// Core is a core file, as written by the kernel or by gcore. Unlike debug/elf, it reads as much as is there.
// It borrows its reader, which must stay open. Nothing changes after OpenCore, so it is safe for concurrent use.
type Core struct {
	PID  int
	Name string
	// Signal is nil if the process was not dying.
	Signal  *Signal
	Threads []Thread
	// Mappings are in order. Where the core doesn't give a file mapping's protection, it counts as executable.
	Mappings []proc.Mapping
	// Entry is the address of the program's first instruction, or zero.
	Entry uint64
	// Damage holds a sentence for each part that is missing or malformed.
	Damage []string

	reader io.ReaderAt
	size   uint64
	// segments are the loadable ones, sorted by buildMappings. No offset or address in them overflows.
	segments []elf.Prog64
	files    []proc.Mapping
	vdso     uint64
}

// OpenCore reads a core's headers and notes. It fails only if it finds no thread.
func OpenCore(r io.ReaderAt, size int64) (*Core, error) {
	c := &Core{reader: r, size: uint64(size)}
	headers, err := c.readHeaders()
	if err != nil {
		return nil, err
	}
	var needed, notesSize uint64
	for _, p := range headers {
		if p.Off+p.Filesz < p.Off || p.Vaddr+p.Memsz < p.Vaddr {
			c.damaged("the core has a malformed segment header, so some memory is missing")
			continue
		}
		switch elf.ProgType(p.Type) {
		case elf.PT_LOAD:
			c.segments = append(c.segments, p)
		case elf.PT_NOTE:
			notes := c.bytesAt(p.Off, min(p.Filesz, maxNotesSize-notesSize))
			notesSize += uint64(len(notes))
			c.readNotes(notes, uint64(len(notes)) == p.Filesz)
		default:
			continue
		}
		if p.Filesz > 0 {
			needed = max(needed, p.Off+p.Filesz)
		}
	}
	if needed > c.size {
		c.Damage = slices.Insert(c.Damage, 0, fmt.Sprintf("the core is truncated: it has %d of %d bytes, and the rest is missing", c.size, needed))
	}
	if len(c.Threads) == 0 {
		return nil, fmt.Errorf("no thread's registers are there: %s", append(c.Damage, "the core is corrupt")[0])
	}
	c.PID = cmp.Or(c.PID, c.Threads[0].ID)
	slices.SortStableFunc(c.Threads, leaderFirst(c.PID))
	c.buildMappings()
	return c, nil
}

func (c *Core) damaged(sentence string) {
	if !slices.Contains(c.Damage, sentence) {
		c.Damage = append(c.Damage, sentence)
	}
}

// bytesAt returns as much of a range as the file holds.
func (c *Core) bytesAt(offset, size uint64) []byte {
	if offset >= c.size {
		return nil
	}
	data := make([]byte, min(size, c.size-offset))
	n, _ := c.reader.ReadAt(data, int64(offset))
	return data[:n]
}

func (c *Core) readHeaders() ([]elf.Prog64, error) {
	var header elf.Header64
	start := c.bytesAt(0, uint64(binary.Size(header)))
	_, err := binary.Decode(start, binary.LittleEndian, &header)
	switch {
	case !bytes.HasPrefix(start, []byte(elf.ELFMAG)):
		return nil, errors.New("not a core file (a compressed one must be unpacked first)")
	case err != nil:
		return nil, errors.New("the core is truncated within its header")
	case elf.Type(header.Type) != elf.ET_CORE:
		return nil, errors.New("an ELF file, but not a core")
	case elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Machine(header.Machine) != elf.EM_X86_64:
		return nil, errors.New("not the core of an x86-64 process")
	}
	count, entrySize := uint64(header.Phnum), uint64(binary.Size(elf.Prog64{}))
	if count == manySegments {
		var section elf.Section64
		if _, err := binary.Decode(c.bytesAt(header.Shoff, uint64(binary.Size(section))), binary.LittleEndian, &section); err == nil {
			count = uint64(section.Info)
		}
	}
	if count > maxSegments {
		return nil, fmt.Errorf("%d segments exceed the limit of %d", count, maxSegments)
	}
	table := c.bytesAt(header.Phoff, count*entrySize)
	headers := make([]elf.Prog64, uint64(len(table))/entrySize)
	if uint64(len(headers)) < count {
		c.damaged("the core is truncated within its table of segments")
	}
	_, err = binary.Decode(table, binary.LittleEndian, headers)
	return headers, err
}

// buildMappings joins the segments, which have protections, to the files, of which gcore omits some segments.
func (c *Core) buildMappings() {
	slices.SortStableFunc(c.segments, func(a, b elf.Prog64) int { return cmp.Compare(a.Vaddr, b.Vaddr) })
	all := c.files
	for _, p := range c.segments {
		m := proc.Mapping{Start: p.Vaddr, End: p.Vaddr + p.Memsz}
		if m.Start == c.vdso {
			m.Path = proc.VDSOName
		}
		all = append(all, m)
	}
	slices.SortStableFunc(all, func(a, b proc.Mapping) int { return cmp.Compare(a.Start, b.Start) })
	var end uint64
	for _, m := range all {
		if m.Start < end || m.Start >= m.End {
			continue
		}
		flags := elf.PF_R | elf.PF_X
		if p := c.segmentAt(m.Start); p != nil {
			flags = elf.ProgFlag(p.Flags)
		}
		m.Readable, m.Writable, m.Executable = flags&elf.PF_R != 0, flags&elf.PF_W != 0, flags&elf.PF_X != 0
		c.Mappings, end = append(c.Mappings, m), m.End
	}
}

func (c *Core) segmentAt(address uint64) *elf.Prog64 {
	i := sort.Search(len(c.segments), func(i int) bool { return c.segments[i].Vaddr > address }) - 1
	if i < 0 || address-c.segments[i].Vaddr >= c.segments[i].Memsz {
		return nil
	}
	return &c.segments[i]
}

// ReadAt reads the process's memory, up to the first byte that the core lacks.
func (c *Core) ReadAt(data []byte, address int64) (done int, err error) {
	for done < len(data) {
		at := uint64(address) + uint64(done)
		p := c.segmentAt(at)
		if p == nil || at-p.Vaddr >= p.Filesz {
			return done, ErrNotDumped
		}
		part := data[done:][:min(uint64(len(data)-done), p.Filesz-(at-p.Vaddr))]
		n, _ := c.reader.ReadAt(part, int64(min(p.Off+(at-p.Vaddr), c.size)))
		if done += n; n < len(part) {
			return done, errCutOff
		}
	}
	return done, nil
}

// BuildID returns the build id of the file behind a mapping, from the first page that cores keep for that purpose.
func (c *Core) BuildID(m *proc.Mapping) string {
	const sectionOffset, sectionCounts = 40, 60
	for _, first := range slices.Backward(c.Mappings) {
		if first.Start > m.Start || first.Path != m.Path || first.Offset != 0 {
			continue
		}
		page := make([]byte, pageSize)
		if _, err := c.ReadAt(page, int64(first.Start)); err != nil {
			continue
		}
		clear(page[sectionOffset:][:8]) // the section headers are not in the page
		clear(page[sectionCounts:][:4])
		if file, err := elffile.Open(bytes.NewReader(page), pageSize); err == nil {
			return file.BuildID()
		}
	}
	return ""
}
