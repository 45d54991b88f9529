package debuginfo

import "github.com/stackweave/stackweave/internal/cursor"

// typePlace is where the entry of a type unit's one type is.
type typePlace struct {
	file         *file
	unit, offset uint64
}

// typeWithSignature finds a type that -fdebug-types-section has moved to a unit of its own.
func (r *Reader) typeWithSignature(signature uint64) (Entry, bool) {
	if r.signatures == nil {
		r.signatures = map[uint64]typePlace{}
		// Before version 5, these units have their own section.
		old := r.newFile(r.files.Main, "")
		old.sections["info"], old.holdsTypes = r.files.Main.Paged(".debug_types"), true
		r.readSignatures(r.main)
		r.readSignatures(old)
	}
	if place, ok := r.signatures[signature]; ok {
		if u := place.file.unitAt(place.unit); u != nil {
			return u.entryAt(place.offset)
		}
	}
	return Entry{}, false
}

func (r *Reader) readSignatures(f *file) {
	const maxHeaderSize = 40
	f.scanTo(f.section("info").Size())
	for _, start := range f.starts {
		c := cursor.Cursor{Data: f.read("info", start, maxHeaderSize)}
		_, offsetSize := readLength(&c)
		if version := c.Unsigned(2); f.holdsTypes || version == 5 && c.Byte() == unitType {
			c.Skip(uint64(offsetSize) + 1) // the abbreviations' offset and the size of an address
			signature := c.Unsigned(8)
			r.signatures[signature] = typePlace{f, start, c.Unsigned(offsetSize)}
		}
	}
}
