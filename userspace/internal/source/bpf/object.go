package bpf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"iter"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
)

// readObject leaves out the sections that have no wanted program. The library would copy the whole walk into each of
// their programs, which takes a fifth of a start.
func readObject(isWanted func(program string) bool, withLines bool) (*ebpf.CollectionSpec, error) {
	object := slices.Clone(_BpfBytes)
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil, err
	}
	needed := map[elf.SectionIndex]bool{}
	for _, symbol := range symbols {
		needed[symbol.Section] = needed[symbol.Section] || isWanted(symbol.Name)
	}
	headers := object[binary.LittleEndian.Uint64(object[unsafe.Offsetof(elf.Header64{}.Shoff):]):]
	for i, section := range file.Sections {
		if section.Name != ".text" && !needed[elf.SectionIndex(i)] {
			headers[uintptr(i)*unsafe.Sizeof(elf.Section64{})+unsafe.Offsetof(elf.Section64{}.Flags)] &^= byte(elf.SHF_EXECINSTR)
		}
	}
	if extensions := file.Section(".BTF.ext"); extensions != nil && !withLines {
		dropLines(object[extensions.Offset:][:extensions.Size])
	}
	return ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
}

// dropLines leaves in a .BTF.ext only the first line of source of each function, which the kernel insists on. The others
// serve only the verifier's log, and take a twentieth of a start.
func dropLines(extensions []byte) {
	// These are places in struct btf_ext_header. Each table's offset is followed by its length.
	const headerLength, functionsAt, linesAt = 4, 8, 16
	word := binary.LittleEndian.Uint32
	// A table has the size of a record, and then for each section its name, its number of records, and those records.
	// A record begins with the offset of its instruction.
	eachSection := func(tableAt int, visit func(header []byte, records iter.Seq[[]byte])) {
		table := extensions[word(extensions[headerLength:])+word(extensions[tableAt:]):][:word(extensions[tableAt+4:])]
		for size, rest := word(table), table[4:]; len(rest) > 0; {
			header, length := rest[:8], size*word(rest[4:])
			visit(header, slices.Chunk(rest[8:][:length], int(size)))
			rest = rest[8+length:]
		}
	}
	type place struct{ section, instruction uint32 }
	starts := map[place]bool{}
	eachSection(functionsAt, func(header []byte, records iter.Seq[[]byte]) {
		for record := range records {
			starts[place{word(header), word(record)}] = true
		}
	})
	var kept []byte
	eachSection(linesAt, func(header []byte, records iter.Seq[[]byte]) {
		countAt, count := len(kept)+4, uint32(0)
		kept = append(kept, header...)
		for record := range records {
			if starts[place{word(header), word(record)}] {
				kept, count = append(kept, record...), count+1
			}
		}
		binary.LittleEndian.PutUint32(kept[countAt:], count)
	})
	copy(extensions[word(extensions[headerLength:])+word(extensions[linesAt:])+4:], kept)
	binary.LittleEndian.PutUint32(extensions[linesAt+4:], uint32(4+len(kept)))
}
