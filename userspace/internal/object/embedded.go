package object

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	// MaxUnpackedSize bounds an image that is copied from memory.
	MaxUnpackedSize = 512 << 20
	// maxMemberReach bounds how far a member's code can lie behind its header.
	maxMemberReach = 256 << 20
	// maxHeadersTried bounds the false headers in an archive, and the mappings below code that are looked at.
	maxHeadersTried = 4
)

// ErrNotEmbedded says that a mapping is no part of an ELF file that could be found. It may be a JIT compiler's.
var ErrNotEmbedded = errors.New("no ELF file holds the code")

// HasMagic reports whether an ELF file, of whatever kind, may start at an offset.
func HasMagic(r io.ReaderAt, offset uint64) bool {
	var magic [len(elf.ELFMAG)]byte
	_, _ = r.ReadAt(magic[:], int64(offset))
	return string(magic[:]) == elf.ELFMAG
}

// LoadedEnd is the end of the last page that a loader maps. Code beyond it belongs to something that was appended.
func (f *File) LoadedEnd() uint64 { return (loadedSize(f.ELF) + pageSize - 1) &^ (pageSize - 1) }

func loadedSize(file *elffile.File) (size uint64) {
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			size = max(size, segment.Off+segment.Filesz)
		}
	}
	return size
}

// OpenMember opens the ELF file within another file, such as an uncompressed archive, of which a mapping starts at an
// offset. It returns the offset of that place in the member. The member outlives the archive's descriptor.
func OpenMember(archive io.ReaderAt, size int64, offset uint64, path string, options symbolize.Options) (*File, uint64, error) {
	start, found := findMember(archive, size, offset)
	if !found {
		return nil, 0, ErrNotEmbedded
	}
	descriptor, isOpen := archive.(*os.File)
	if isOpen {
		var err error
		if descriptor, err = proc.Duplicate(descriptor); err != nil {
			return nil, 0, err
		}
		archive = descriptor
	}
	size -= int64(start)
	member, err := OpenReader(io.NewSectionReader(archive, int64(start), size), size, fmt.Sprintf("%s@%#x", path, start), options)
	if err != nil {
		_ = descriptor.Close()
		return nil, 0, err
	}
	member.descriptor = descriptor
	return member, offset - start, nil
}

// findMember looks only at the starts of pages, since no other member can be mapped.
func findMember(archive io.ReaderAt, size int64, offset uint64) (start uint64, found bool) {
	if offset >= uint64(size) {
		return 0, false
	}
	tried := 0
	for start = offset &^ (pageSize - 1); start > 0 && offset-start <= maxMemberReach && tried < maxHeadersTried; start -= pageSize {
		if !HasMagic(archive, start) {
			continue
		}
		tried++
		rest := size - int64(start)
		if member, err := elffile.Open(io.NewSectionReader(archive, int64(start), rest), rest); err == nil && offset-start < loadedSize(member) {
			return start, true
		}
	}
	return 0, false
}

// Unpacked is an ELF file that a process has laid out in memory by itself, as the stub of a packer does.
type Unpacked struct {
	// Offset is where the mapping that led to it starts in the file, and Size what a copy of the file takes.
	Offset, Size uint64

	memory  io.ReaderAt
	headers *elffile.File
	bias    uint64
}

// FindUnpacked looks for the headers that describe the code at an address, in its mapping and in those just below.
// It returns nil if there are none.
func FindUnpacked(memory io.ReaderAt, mappings []proc.Mapping, code uint64) *Unpacked {
	above := sort.Search(len(mappings), func(i int) bool { return mappings[i].Start > code })
	for _, m := range slices.Backward(mappings[max(0, above-maxHeadersTried):above]) {
		if !m.Readable || !HasMagic(memory, m.Start) {
			continue
		}
		headers, err := elffile.Open(io.NewSectionReader(memory, int64(m.Start), MaxUnpackedSize), int64(min(m.End-m.Start, MaxUnpackedSize)))
		if err != nil {
			continue
		}
		stated, loaded := headers.AddressOf(0)
		u := &Unpacked{Size: loadedSize(headers), memory: memory, headers: headers, bias: m.Start - stated}
		for _, segment := range headers.Progs {
			before := segment.Off % pageSize
			into := code - (segment.Vaddr + u.bias - before)
			if loaded && segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 && into < before+segment.Filesz {
				u.Offset = segment.Off - before + into
				return u
			}
		}
	}
	return nil
}

// Open copies the segments to the places that they had in the file. Sections, and so most names, were never loaded.
func (u *Unpacked) Open(program string, options symbolize.Options) (*File, error) {
	if u.Size > MaxUnpackedSize || u.Size < uint64(binary.Size(elf.Header64{})) {
		return nil, fmt.Errorf("the image in the memory of %s has %d bytes, and the limit is %d", program, u.Size, MaxUnpackedSize)
	}
	image, copied := make([]byte, u.Size), uint64(0)
	for _, segment := range u.headers.Progs {
		if segment.Type != elf.PT_LOAD || segment.Filesz == 0 {
			continue
		}
		if copied += segment.Filesz; segment.Off > u.Size || segment.Filesz > u.Size-segment.Off || copied > 2*u.Size {
			return nil, ErrNotEmbedded
		}
		// A walk can do without the data, which a program is free to unmap.
		if _, err := u.memory.ReadAt(image[segment.Off:][:segment.Filesz], int64(segment.Vaddr+u.bias)); err != nil && segment.Flags&elf.PF_X != 0 {
			return nil, fmt.Errorf("read the memory of %s: %w", program, err)
		}
	}
	const sectionCountAt = 60
	binary.LittleEndian.PutUint16(image[sectionCountAt:], 0)
	u.undoLoader(image)
	return OpenImage(image, program+"@memory", options)
}

// undoLoader takes the bias off the addresses in the dynamic segment, to which glibc's loader adds it.
func (u *Unpacked) undoLoader(image []byte) {
	const entrySize = 16
	i := slices.IndexFunc(u.headers.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_DYNAMIC })
	if i < 0 || u.headers.Progs[i].Off > u.Size {
		return
	}
	entries := image[u.headers.Progs[i].Off:]
	for entries = entries[:min(uint64(len(entries)), u.headers.Progs[i].Filesz)]; len(entries) >= entrySize; entries = entries[entrySize:] {
		value := binary.LittleEndian.Uint64(entries[8:])
		if _, inside := u.headers.OffsetOf(value - u.bias); inside {
			binary.LittleEndian.PutUint64(entries[8:], value-u.bias)
		}
	}
}

// FindUnpackedIn is FindUnpacked for a live process, and returns the path of its program too. It fails if the process
// no longer has code at the address.
func FindUnpackedIn(pid int, code uint64) (_ *Unpacked, program string, _ error) {
	tid, err := proc.LiveThread(pid)
	if err != nil {
		return nil, "", err
	}
	mappings, err := proc.Maps(pid)
	if m := proc.Find(mappings, code); m == nil || !m.Executable {
		return nil, "", errors.Join(err, fmt.Errorf("process %d has no code at %#x", pid, code))
	}
	program, _ = proc.Executable(pid)
	return FindUnpacked(proc.Memory(tid), mappings, code), program, nil
}
