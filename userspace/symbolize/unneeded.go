package symbolize

import (
	"debug/elf"
)

// unneededSections are read only to name Go and Haskell.
var unneededSections = []string{".text", ".rodata", ".lrodata", ".data", ".ldata", ".data.rel.ro", ".gcc_except_table"}

// Unneeded is for Stackweave's own packages. It returns the starts and ends of the bytes that no look-up reads, as file
// offsets. The rest of the binary, with DebugFile, gives the same locations. It is not ok if names may depend on
// anything else: on code or data, or on further files. The caller must rule out a binary that holds GHC's runtime, since
// that may have no symbol to tell it by.
func (f *File) Unneeded() (ranges [][2]uint64, ok bool) {
	holder := f.companions.debugFile(false)
	if !hasDWARF(holder) {
		holder = f.binary
	}
	alternate, _ := alternateLink(holder)
	maySplit := hasSection(holder, ".debug_addr") || hasSection(holder, ".zdebug_addr")
	if alternate != "" || maySplit || f.Downloading() || !hasSection(f.binary, ".text") || f.goTable() != nil || f.callsHaskell() {
		return nil, false
	}
	for _, name := range unneededSections {
		if section := f.binary.Section(name); hasSection(f.binary, name) {
			ranges = append(ranges, [2]uint64{section.Offset, section.Offset + section.FileSize})
		}
	}
	// The relative relocations come first, and fill no slot that a stub jumps through.
	if section := f.binary.Section(".rela.dyn"); section != nil {
		count := min(readDynamic(f.binary).tags[elf.DT_RELACOUNT], section.FileSize/relocationSize)
		ranges = append(ranges, [2]uint64{section.Offset, section.Offset + count*relocationSize})
	}
	return ranges, true
}
