package symbolize

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"io"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	maxSymbols  = 8 << 20
	maxNameSize = 64 << 10
	// maxAliases bounds the names compared at one address, and maxNesting the symbols passed in search of an outer one.
	maxAliases = 32
	maxNesting = 64
)

// symbol is a name for a range of stated addresses. A label has start == end.
type symbol struct {
	name       string
	start, end uint64
	aliased    bool
}

// symbolTable indexes the code symbols of one ELF symbol table. Names stay in the file.
type symbolTable struct {
	records, names *io.SectionReader
	// bias turns the table's addresses into those of the binary.
	bias uint64
	// Of entries with one start, the largest comes first.
	symbolList
	// last is the symbol that best returned last, for the entry before lastEnd.
	last    symbol
	lastEnd int
}

// sectionTable returns the first table of a type, not yet indexed, or nil.
func sectionTable(file *elffile.File, kind elf.SectionType) *symbolTable {
	section := file.SectionByType(kind)
	if section == nil || int(section.Link) >= len(file.Sections) {
		return nil
	}
	return &symbolTable{records: stored(file, section), names: stored(file, file.Sections[section.Link])}
}

func stored(file *elffile.File, section *elf.Section) *io.SectionReader {
	return io.NewSectionReader(file.Reader, int64(section.Offset), int64(section.FileSize))
}

// records yields the fixed-size records of a table, up to a limit or the first error.
func records(r *io.SectionReader, size, limit int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		count := int(max(0, min(r.Size()/int64(size), int64(limit))))
		buffer := make([]byte, min(count, 2048)*size)
		for i := 0; i < count; {
			n, _ := r.ReadAt(buffer, int64(i*size))
			if n < size {
				return
			}
			for at := 0; at+size <= n; at, i = at+size, i+1 {
				if !yield(i, buffer[at:at+size]) {
					return
				}
			}
		}
	}
}

// code yields the symbols at addresses that isCode accepts. Any type but TLS will do: assemblers and GHC mark code as
// data, or not at all.
func (t *symbolTable) code(isCode func(uint64) bool) iter.Seq[symbolEntry] {
	return func(yield func(symbolEntry) bool) {
		for i, record := range records(t.records, elf.Sym64Size, maxSymbols) {
			kind, section := elf.ST_TYPE(record[4]), elf.SectionIndex(binary.LittleEndian.Uint16(record[6:]))
			start, size := binary.LittleEndian.Uint64(record[8:])+t.bias, binary.LittleEndian.Uint64(record[16:])
			if (kind <= elf.STT_FUNC || kind == elf.STT_GNU_IFUNC) && section != elf.SHN_UNDEF && section != elf.SHN_ABS &&
				binary.LittleEndian.Uint32(record) != 0 && size <= math.MaxUint32 && isCode(start) &&
				!yield(symbolEntry{start, uint32(size), uint32(i)}) {
				return
			}
		}
	}
}

// build indexes the code symbols. A large table is counted first: it may be mostly data, and the room for its entries
// is the most that an agent needs at any one moment.
func (t *symbolTable) build(isCode func(uint64) bool) {
	const large = 1 << 17
	count := max(0, t.records.Size()/elf.Sym64Size)
	if count > large {
		count = 0
		for range t.code(isCode) {
			count++
		}
	}
	entries := slices.AppendSeq(make([]symbolEntry, 0, count), t.code(isCode))
	sortSymbols(entries)
	// A label inside a sized symbol names nothing.
	kept, reach := entries[:0], uint64(0)
	for _, entry := range entries {
		if entry.size > 0 || entry.start >= reach {
			kept, reach = append(kept, entry), max(reach, entry.start+uint64(entry.size))
		}
	}
	t.symbolList = packSymbols(kept)
}

// covering returns the innermost sized symbol that holds address.
func (t *symbolTable) covering(address uint64) (symbol, bool) {
	last := t.after(address) - 1
	for i := last; i >= max(0, last-maxNesting) && t.mayCover(i, address); i-- {
		if entry := t.at(i); address-entry.start < uint64(entry.size) {
			found := t.best(i)
			return found, found.name != ""
		}
	}
	return symbol{}, false
}

// best names entry i by the alias that a programmer would have written.
func (t *symbolTable) best(i int) symbol {
	if t.lastEnd == i+1 {
		return t.last
	}
	entry := t.at(i)
	same := func(j int) bool {
		return j >= 0 && j < t.count && t.at(j).start == entry.start && t.at(j).size == entry.size
	}
	first := i
	for same(first-1) && i-first < maxAliases-1 {
		first--
	}
	chosen := t.alias(t.at(first).record)
	for j := first + 1; same(j) && j-first < maxAliases; j++ {
		if other := t.alias(t.at(j).record); other.name != "" && (chosen.name == "" || other.compare(chosen) < 0) {
			chosen = other
		}
	}
	t.last, t.lastEnd = symbol{chosen.name, entry.start, entry.start + uint64(entry.size), same(first + 1)}, i+1
	return t.last
}

type alias struct {
	name    string
	binding elf.SymBind
	kind    elf.SymType
}

func (t *symbolTable) alias(record uint32) alias {
	var raw [elf.Sym64Size]byte
	if n, _ := t.records.ReadAt(raw[:], int64(record)*elf.Sym64Size); n < len(raw) {
		return alias{}
	}
	return alias{readString(t.names, int64(binary.LittleEndian.Uint32(raw[:]))), elf.ST_BIND(raw[4]), elf.ST_TYPE(raw[4])}
}

// compare puts malloc before __libc_malloc, free before cfree and clone3 before __GI___clone3.
// The vDSO's prefix is kept, since it tells the kernel's clock_gettime from the C library's.
func (a alias) compare(b alias) int {
	x, y := withoutVersion(a.name), withoutVersion(b.name)
	return cmp.Or(
		prefer(a.kind != elf.STT_NOTYPE, b.kind != elf.STT_NOTYPE),
		prefer(!a.isRelic(), !b.isRelic()),
		prefer(a.binding != elf.STB_LOCAL, b.binding != elf.STB_LOCAL),
		prefer(strings.HasPrefix(x, "__vdso_"), strings.HasPrefix(y, "__vdso_")),
		cmp.Compare(leadingUnderscores(x), leadingUnderscores(y)),
		cmp.Compare(len(x), len(y)),
		cmp.Compare(a.binding, b.binding),
		cmp.Compare(y, x),
		cmp.Compare(a.name, b.name),
	)
}

// isRelic recognizes an internal name that is exported only for old programs, such as __exp_finite@GLIBC_2.15.
func (a alias) isRelic() bool {
	return strings.HasPrefix(a.name, "_") && strings.Count(a.name, "@") == 1
}

func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func leadingUnderscores(name string) int { return len(name) - len(strings.TrimLeft(name, "_")) }

// readString reads a NUL-terminated string. One that does not end within maxNameSize is cut there.
func readString(r io.ReaderAt, offset int64) string {
	for size := 256; ; size *= 16 {
		buffer := make([]byte, size)
		n, _ := r.ReadAt(buffer, offset)
		if text, _, ended := bytes.Cut(buffer[:n], []byte{0}); ended || size >= maxNameSize {
			return string(text)
		}
		if n < size {
			return ""
		}
	}
}
