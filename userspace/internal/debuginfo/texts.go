package debuginfo

import (
	"cmp"
	"maps"
	"slices"
)

// texts puts off reading strings until all that are wanted are known. They lie all over .debug_str, which is often
// the largest section but one and compressed, and in order of offset they cost one pass and no cache.
type texts map[*file]map[uint64]*string

// later returns where a value's string will be after read, or nil if the value is absent.
func (t texts) later(v Value) *string {
	if !v.Present() {
		return nil
	}
	holder, offset, pooled := v.inStringTable()
	// A .dwo file is in memory, and must not be kept there.
	if !pooled || v.unit.skeleton != nil && holder != v.unit.file.reader.archive {
		v.unit.file.reader.spend(len(v.Bytes))
		return new(v.Text())
	}
	if t[holder] == nil {
		t[holder] = map[uint64]*string{}
	}
	text := t[holder][offset]
	if text == nil {
		text = new(string)
		t[holder][offset] = text
	}
	return text
}

func (t texts) read() {
	for holder, wanted := range t {
		for _, offset := range slices.Sorted(maps.Keys(wanted)) {
			*wanted[offset] = holder.text("str", offset)
		}
	}
}

func textOf(text *string) string { return *cmp.Or(text, new(string)) }
