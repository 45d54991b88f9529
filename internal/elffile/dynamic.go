package elffile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"iter"
	"slices"
)

const (
	maxDynamicEntries, dynamicEntrySize = 4096, 16
	maxDynamicStrings, maxDynamicString = 256, 16 << 10
)

// DynamicValues returns the values of a tag, from the segment that the loader reads. The methods of debug/elf read
// sections instead, of any size.
func (f *File) DynamicValues(tag elf.DynTag) (values []uint64) {
	for found, value := range f.DynamicEntries() {
		if found == tag {
			values = append(values, value)
		}
	}
	return values
}

// DynamicEntries yields each tag of that segment with its value.
func (f *File) DynamicEntries() iter.Seq2[elf.DynTag, uint64] {
	return func(yield func(elf.DynTag, uint64) bool) {
		i := slices.IndexFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_DYNAMIC })
		if i < 0 {
			return
		}
		entries, _ := f.Bytes(f.Progs[i].Off, min(f.Progs[i].Filesz, maxDynamicEntries*dynamicEntrySize))
		for ; len(entries) >= dynamicEntrySize; entries = entries[dynamicEntrySize:] {
			tag := elf.DynTag(binary.LittleEndian.Uint64(entries))
			if tag == elf.DT_NULL || !yield(tag, binary.LittleEndian.Uint64(entries[8:])) {
				return
			}
		}
	}
}

// DynamicStrings is DynamicValues for a tag that names strings. It leaves out those that it cannot read.
func (f *File) DynamicStrings(tag elf.DynTag) (texts []string) {
	table, values := f.DynamicValues(elf.DT_STRTAB), f.DynamicValues(tag)
	if len(table) == 0 {
		return nil
	}
	for _, value := range values[:min(len(values), maxDynamicStrings)] {
		if offset, loaded := f.OffsetOf(table[0] + value); loaded {
			data, _ := f.Bytes(offset, min(maxDynamicString, uint64(f.Size)-offset))
			if text, _, ended := bytes.Cut(data, []byte{0}); ended {
				texts = append(texts, string(text))
			}
		}
	}
	return texts
}
