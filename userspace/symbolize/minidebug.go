package symbolize

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/ulikunitz/xz/lzma"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	maxMiniDebugInfo = 32 << 20
	// Each block takes a decoder of its own, however little it holds.
	maxXZBlocks = 1 << 12
)

// miniDebugInfo returns the ELF file of local symbols that .gnu_debugdata holds, or nil.
func miniDebugInfo(file *elffile.File) *elffile.File {
	section := file.Section(".gnu_debugdata")
	if section == nil || section.Size > maxMiniDebugInfo {
		return nil
	}
	packed, err := file.SectionData(section.Name)
	if err != nil {
		return nil
	}
	image, err := unpackXZ(packed)
	if err != nil {
		return nil
	}
	mini, _ := elffile.Open(bytes.NewReader(image), int64(len(image)))
	return mini
}

// unpackXZ walks the blocks of an xz stream itself, because the library's reader allocates whatever dictionary a
// block asks for, up to 4 GB. The stream's index gives the true sizes.
func unpackXZ(packed []byte) (image []byte, err error) {
	defer elffile.Guard(&err)
	const headerSize, footerSize, lzma2 = 12, 12, 0x21
	footer := len(packed) - footerSize
	indexSize := 4 * (int(binary.LittleEndian.Uint32(packed[footer+4:])) + 1)
	index := bytes.NewReader(packed[footer-indexSize+1 : footer])
	blocks, _ := binary.ReadUvarint(index)
	if blocks > maxXZBlocks {
		return nil, fmt.Errorf("%d blocks are more than the limit of %d", blocks, maxXZBlocks)
	}
	for rest := packed[headerSize:]; blocks > 0; blocks-- {
		stored, _ := binary.ReadUvarint(index)
		size, err := binary.ReadUvarint(index)
		header := rest[:4*(int(rest[0])+1)]
		if err != nil || size > uint64(maxMiniDebugInfo-len(image)) || header[1]&3 != 0 || !bytes.Contains(header, []byte{lzma2, 1}) {
			return nil, io.ErrUnexpectedEOF
		}
		block, err := lzma.Reader2Config{DictCap: max(int(size), lzma.MinDictCap)}.NewReader2(bytes.NewReader(rest[len(header):stored]))
		if err != nil {
			return nil, err
		}
		image = append(image, make([]byte, size)...)
		if _, err := io.ReadFull(block, image[len(image)-int(size):]); err != nil {
			return nil, err
		}
		rest = rest[(stored+3)&^3:]
	}
	return image, nil
}
