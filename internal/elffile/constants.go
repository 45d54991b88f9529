package elffile

import "bytes"

const maxConstants, searchPiece = 256 << 20, 256 << 10

// FindConstants returns the address in .rodata of each string that is there. None may be longer than 64 bytes.
// A language's runtime is linked late, so the search is from the end.
func (f *File) FindConstants(wanted ...string) map[string]uint64 {
	const overlap = 64
	section, found := f.Section(".rodata"), map[string]uint64{}
	if section == nil || section.FileSize > maxConstants {
		return found
	}
	buffer := make([]byte, min(section.FileSize, searchPiece+overlap))
	for end := section.FileSize; end > 0 && len(found) < len(wanted); end -= min(end, searchPiece) {
		start := end - min(end, searchPiece)
		n, _ := f.Reader.ReadAt(buffer[:min(end+overlap, section.FileSize)-start], int64(section.Offset+start))
		for _, text := range wanted {
			if _, known := found[text]; known {
				continue
			}
			if at := bytes.Index(buffer[:n], []byte(text)); at >= 0 {
				found[text] = section.Addr + start + uint64(at)
			}
		}
	}
	return found
}
