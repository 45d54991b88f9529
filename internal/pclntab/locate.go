package pclntab

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	magic118   = 0xfffffff0
	magic120   = 0xfffffff1
	headerSize = 72
	// headerTail is the header's first word without its lowest byte: the magic, and x86-64's sizes.
	headerTail = "\xff\xff\xff\x00\x00\x01\x08"

	// Only the first words of the runtime's moduledata keep their places. The others that matter are found by checking
	// them: in Go 1.27 the last is word 43.
	wordHeader  = 0
	wordNames   = 1
	moduleWords = 64

	relocationSize = 24
	// chunkSize is a multiple of a word and of a relocation, so that neither lies across two chunks.
	chunkSize = relocationSize << 12
	// A search gives up after this many bytes, or this many false matches.
	maxSearch  = 4 << 30
	maxMatches = 8
)

var errNoTable = errors.New("find Go's pclntab: it is damaged, older than Go 1.18, or of a release that is not known")

// header is the runtime's pcHeader.
type header struct {
	address       uint64
	hasStartLines bool // since Go 1.20
	count         int
	statedText    uint64 // zero since Go 1.26, and where it is left to a relocation

	names, units, fileNames, values, functions region
}

// module holds what only the runtime's moduledata tells.
type module struct {
	text, textEnd uint64
	// candidates are the words that may be the base of the funcdata (the runtime's gofunc), until funcdata has chosen.
	candidates []uint64
}

func locate(file *elffile.File) (*header, module, error) {
	places, isGo := tablePlaces(file)
	for offset := range search(file, places, []byte(headerTail)) {
		h, ok := readHeader(file, offset-1)
		if !ok {
			continue
		}
		if m, ok := h.findModule(file); ok {
			return h, m, nil
		}
	}
	if isGo {
		return nil, module{}, errNoTable
	}
	return nil, module{}, nil
}

// tablePlaces returns where the table may be, and whether the file is known to hold Go code.
func tablePlaces(file *elffile.File) (places []region, isGo bool) {
	if places = sections(file, ".gopclntab", ".data.rel.ro.gopclntab"); places != nil {
		return places, true
	}
	// An external linker merges the table of a position-independent program into another section.
	if sections(file, ".go.buildinfo", ".note.go.buildid") != nil {
		return sections(file, ".data.rel.ro", ".rodata"), true
	}
	if file.Section(".text") == nil {
		return segments(file, elf.PF_R), false
	}
	return nil, false
}

func sections(file *elffile.File, names ...string) (places []region) {
	for _, name := range names {
		if s := file.Section(name); s != nil && s.Type != elf.SHT_NOBITS {
			places = append(places, region{s.Offset, s.FileSize})
		}
	}
	return places
}

func segments(file *elffile.File, flag elf.ProgFlag) (places []region) {
	for _, p := range file.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&flag != 0 {
			places = append(places, region{p.Off, p.Filesz})
		}
	}
	return places
}

// chunks yields the places piece by piece, with each piece's file offset. What the callers look for is aligned,
// and so never lies across two pieces.
func chunks(file *elffile.File, places []region) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		var buffer []byte
		budget := min(maxSearch, 2*file.Size)
		for _, place := range places {
			for done := uint64(0); done < place.size && budget > 0; done += chunkSize {
				size := int(min(chunkSize, place.size-done))
				buffer = slices.Grow(buffer[:0], size)[:size]
				n, _ := file.Reader.ReadAt(buffer, int64(place.start&^7+done))
				if n == 0 {
					break
				}
				if budget -= int64(n); !yield(place.start&^7+done, buffer[:n]) {
					return
				}
			}
		}
	}
}

// search yields the file offsets of the first few matches.
func search(file *elffile.File, places []region, pattern []byte) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		found := 0
		for offset, data := range chunks(file, places) {
			for at := 0; ; at += len(pattern) {
				next := bytes.Index(data[at:], pattern)
				if next < 0 {
					break
				}
				// A match ends with its word.
				if at += next; (at+len(pattern))%8 != 0 {
					at -= len(pattern) - 1
				} else if found++; found > maxMatches || !yield(offset+uint64(at)) {
					return
				}
			}
		}
	}
}

func readHeader(file *elffile.File, offset uint64) (*header, bool) {
	data, err := file.Bytes(offset, headerSize)
	address, mapped := file.AddressOf(offset)
	if err != nil || !mapped {
		return nil, false
	}
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(data[8*i:]) }
	magic, count := uint32(word(0)), word(1)
	bounds := []uint64{word(4), word(5), word(6), word(7), word(8), uint64(file.Size) - offset}
	if magic != magic118 && magic != magic120 || bounds[0] < headerSize || !slices.IsSorted(bounds) {
		return nil, false
	}
	h := &header{address: address, hasStartLines: magic == magic120, count: int(count), statedText: word(3)}
	for i, r := range []*region{&h.names, &h.units, &h.fileNames, &h.values, &h.functions} {
		*r = region{offset + bounds[i], bounds[i+1] - bounds[i]}
	}
	return h, count > 0 && count < h.functions.size/8
}

// findModule looks for the moduledata, which begins with the addresses of the header and of the names.
func (h *header) findModule(file *elffile.File) (module, bool) {
	places := sections(file, ".go.module", ".noptrdata")
	if places == nil {
		places = segments(file, elf.PF_W)
	}
	pointer := binary.LittleEndian.AppendUint64(nil, h.address)
	for offset := range search(file, places, pointer) {
		var words [moduleWords]uint64
		if data, err := file.Bytes(offset, min(8*moduleWords, uint64(file.Size)-offset)); err == nil {
			for i := range len(data) / 8 {
				words[i] = binary.LittleEndian.Uint64(data[8*i:])
			}
		}
		if m, ok := h.moduleFrom(file, &words); ok {
			return m, true
		}
	}
	if m, ok := h.moduleFrom(file, relocatedModule(file, h.address)); ok {
		return m, true
	}
	return h.moduleAt(file, h.statedText)
}

func (h *header) moduleFrom(file *elffile.File, words *[moduleWords]uint64) (module, bool) {
	if names, ok := file.OffsetOf(words[wordNames]); !ok || names != h.names.start || words[wordHeader] != h.address {
		return module{}, false
	}
	// The runtime itself insists that maxpc is where the table, counted from text, has its functions end.
	for _, text := range words {
		if m, ok := h.moduleAt(file, text); ok && slices.Contains(words[:], m.textEnd) {
			m.candidates = slices.Compact(slices.Sorted(slices.Values(words[:])))
			return m, true
		}
	}
	return module{}, false
}

// moduleAt checks that the functions lie in the file's code.
func (h *header) moduleAt(file *elffile.File, text uint64) (module, bool) {
	last, err := file.Bytes(h.functions.start+8*uint64(h.count), 4)
	if err != nil || text == 0 {
		return module{}, false
	}
	size := uint64(binary.LittleEndian.Uint32(last))
	for _, p := range file.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && text-p.Vaddr < p.Filesz {
			return module{text: text, textEnd: text + size}, size <= min(p.Filesz-(text-p.Vaddr), uint64(file.Size))
		}
	}
	return module{}, false
}

// relocatedModule reads the moduledata from dynamic relocations: lld leaves zeros where they apply.
func relocatedModule(file *elffile.File, headerAddress uint64) *[moduleWords]uint64 {
	var words [moduleWords]uint64
	var start uint64
	for place, value := range relativeRelocations(file) {
		if value == headerAddress {
			start = place
			break
		}
	}
	for place, value := range relativeRelocations(file) {
		if place-start < 8*moduleWords {
			words[(place-start)/8] = value
		}
	}
	return &words
}

func relativeRelocations(file *elffile.File) iter.Seq2[uint64, uint64] {
	return func(yield func(place, value uint64) bool) {
		for _, data := range chunks(file, []region{relocationTable(file)}) {
			for ; len(data) >= relocationSize; data = data[relocationSize:] {
				relative := elf.R_X86_64(binary.LittleEndian.Uint32(data[8:])) == elf.R_X86_64_RELATIVE
				if relative && !yield(binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[16:])) {
					return
				}
			}
		}
	}
}

func relocationTable(file *elffile.File) (table region) {
	index := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_DYNAMIC })
	if index < 0 {
		return table
	}
	entries, _ := file.Bytes(file.Progs[index].Off, min(file.Progs[index].Filesz, chunkSize))
	for ; len(entries) >= 16; entries = entries[16:] {
		switch value := binary.LittleEndian.Uint64(entries[8:]); elf.DynTag(binary.LittleEndian.Uint64(entries)) {
		case elf.DT_RELA:
			table.start, _ = file.OffsetOf(value)
		case elf.DT_RELASZ:
			table.size = value
		}
	}
	return table
}
