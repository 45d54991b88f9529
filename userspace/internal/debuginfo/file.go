package debuginfo

import (
	"sort"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/internal/elffile"
)

// file is the DWARF sections of one ELF file. A nil file has none.
type file struct {
	reader *Reader
	elf    *elffile.File
	// suffix is ".dwo" in a split file.
	suffix   string
	sections map[string]*elffile.Paged
	// holdsTypes is set where .debug_types stands in for .debug_info.
	holdsTypes bool

	// starts holds the offsets of the units in .debug_info, as far as scanned.
	starts  []uint64
	scanned uint64

	units         map[uint64]*unit
	abbreviations map[abbreviationsKey]abbreviations
	// held counts the bytes in those two caches.
	held int
	// draft and pool are where abbreviations are parsed.
	draft abbreviations
	pool  []attribute
}

func (r *Reader) newFile(elf *elffile.File, suffix string) *file {
	if elf == nil {
		return nil
	}
	f := &file{reader: r, elf: elf, suffix: suffix, sections: map[string]*elffile.Paged{}}
	f.forgetUnits()
	return f
}

func (f *file) forgetUnits() {
	f.units, f.abbreviations, f.held = map[uint64]*unit{}, map[abbreviationsKey]abbreviations{}, 0
}

// hold accounts for bytes added to the caches, and starts them afresh when they are full.
func (f *file) hold(bytes int) {
	if f.held > maxHeaderBytes {
		f.forgetUnits()
	}
	f.held += bytes
}

// section takes a name without its ".debug_".
func (f *file) section(name string) *elffile.Paged {
	if f == nil {
		return nil
	}
	section, known := f.sections[name]
	if !known {
		section = f.elf.Paged(".debug_" + name + f.suffix)
		f.sections[name] = section
	}
	return section
}

// read returns bytes that belong to the section, and must not be changed. There may be fewer than asked for.
func (f *file) read(section string, offset, size uint64) []byte {
	if f == nil || size > maxUnitSize || f.reader.credit <= 0 {
		return nil
	}
	data := f.section(section).Read(offset, size)
	f.reader.spend(len(data))
	return data
}

// parse runs a parser on something whose size is not known beforehand, again on more bytes if they fall short.
// So a parser must set its results afresh each time.
func (f *file) parse(section string, offset uint64, parser func(*cursor.Cursor)) bool {
	if f == nil || f.reader.credit <= 0 {
		return false
	}
	paged := f.section(section)
	c := &cursor.Cursor{Data: paged.Rest(offset)}
	for {
		parser(c)
		f.reader.spend(c.Position)
		size := uint64(len(c.Data))
		if !c.Overrun || size >= maxListSize {
			return !c.Overrun
		}
		if *c = (cursor.Cursor{Data: paged.Read(offset, max(4<<10, 4*size))}); uint64(len(c.Data)) == size {
			return false
		}
	}
}

func (f *file) word(section string, offset uint64, size int) (uint64, bool) {
	c := cursor.Cursor{Data: f.read(section, offset, uint64(size))}
	value := c.Unsigned(size)
	return value, !c.Overrun
}

func (f *file) text(section string, offset uint64) string {
	var text []byte
	f.parse(section, offset, func(c *cursor.Cursor) { text = c.Text() })
	return string(text[:min(len(text), maxTextSize)])
}

// scanTo finds the units that start up to an offset.
func (f *file) scanTo(offset uint64) {
	size := f.section("info").Size()
	for f.scanned <= offset && f.scanned < size && f.reader.credit > 0 {
		c := cursor.Cursor{Data: f.read("info", f.scanned, 12)}
		length, _ := readLength(&c)
		if c.Overrun || length == 0 || length > size || len(f.starts) >= maxUnits {
			f.scanned = size
			return
		}
		f.starts = append(f.starts, f.scanned)
		f.scanned += uint64(c.Position) + length
	}
}

func (f *file) unitHolding(offset uint64) *unit {
	if f == nil {
		return nil
	}
	f.scanTo(offset)
	after := sort.Search(len(f.starts), func(i int) bool { return f.starts[i] > offset })
	if after == 0 {
		return nil
	}
	return f.unitAt(f.starts[after-1])
}

func (f *file) unitAt(offset uint64) *unit {
	u, known := f.units[offset]
	if !known {
		u = f.readUnit(offset, 0)
		f.hold(unitBytes)
		f.units[offset] = u
	}
	return u
}

func (f *file) memory() (total int) {
	if f == nil {
		return 0
	}
	for _, section := range f.sections {
		total += section.Memory()
	}
	return total + f.held + 8*cap(f.starts)
}

func (f *file) trim() {
	if f == nil {
		return
	}
	for _, section := range f.sections {
		section.Trim()
	}
	f.draft, f.pool = nil, nil
	if f.held > keptBytes {
		f.forgetUnits()
	}
}
