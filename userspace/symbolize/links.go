package symbolize

import (
	"bytes"
	"debug/elf"
	"encoding/hex"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
)

const maxLinkSize = 8 << 10

func smallSection(file *elffile.File, name string) []byte {
	if section := file.Section(name); section == nil || section.Size > maxLinkSize {
		return nil
	}
	data, _ := file.SectionData(name)
	return data
}

// link splits a file name from what follows it, which is something to check that file by.
func link(data []byte) (name string, proof []byte) {
	text, proof, _ := bytes.Cut(data, []byte{0})
	return string(text), proof
}

// alternateLink returns the name and the id, in hex, of the file into which dwz moved shared DWARF.
func alternateLink(file *elffile.File) (name, id string) {
	if name, id := link(smallSection(file, ".gnu_debugaltlink")); name != "" {
		return name, hex.EncodeToString(id)
	}
	return supplementLink(file)
}

// supplementLink reads the form that DWARF 5 gave to that link. The shared file has it too, with no name.
func supplementLink(file *elffile.File) (name, id string) {
	const versionAndFlag, checksumLength = 3, 1
	data := smallSection(file, ".debug_sup")
	name, checksum := link(data[min(versionAndFlag, len(data)):])
	return name, hex.EncodeToString(checksum[min(checksumLength, len(checksum)):])
}

func isBuildID(id string) bool {
	return len(id) >= 4 && len(id) <= 128 && strings.Trim(id, "0123456789abcdef") == ""
}

func hasBuildID(id string) func(*elffile.File) bool {
	return func(file *elffile.File) bool { return file.BuildID() == id }
}

func hasSection(file *elffile.File, name string) bool {
	section := file.Section(name)
	return section != nil && section.Type != elf.SHT_NOBITS
}

func hasDWARF(file *elffile.File) bool {
	return file != nil && (hasSection(file, ".debug_info") || hasSection(file, ".zdebug_info"))
}

func hasSplitDWARF(file *elffile.File) bool { return hasSection(file, ".debug_info.dwo") }

func hasNames(file *elffile.File) bool {
	return hasDWARF(file) || file.SectionByType(elf.SHT_SYMTAB) != nil
}

// displacement is what to add to a debug file's addresses: prelink moves a binary and leaves its debug file.
func displacement(binary, debug *elffile.File) uint64 {
	if here, there := binary.Section(".text"), debug.Section(".text"); here != nil && there != nil {
		return here.Addr - there.Addr
	}
	return 0
}
