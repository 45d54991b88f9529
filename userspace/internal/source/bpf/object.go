package bpf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
)

// readObject leaves out the sections that have no wanted program. The library would copy the whole walk into each of
// their programs, which takes a fifth of a start.
func readObject(isWanted func(program string) bool) (*ebpf.CollectionSpec, error) {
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
	return ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
}
