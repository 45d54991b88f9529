// Package excerpt lets frames be stored before they have names. An excerpt is a copy of all that names a binary's code:
// the binary without its code and data, and its debug file. It outlives the binary, so naming later loses nothing.
// docs/history-format.md describes the files.
package excerpt

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	// A piece of the binary is named piecePrefix and its offset.
	piecePrefix, debugName, standInsName = "binary@", "debug", "stand-ins"
	maxPieces                            = 64
	// entryBytes is more than what the archive adds to a piece.
	entryBytes = 256
)

// content is a binary with holes, which read as zeros.
type content struct {
	// pieces are in order, and the last ends where the binary does.
	pieces []piece
	// Either may be nil.
	debug    *io.SectionReader
	standIns *zip.File
}

type piece struct {
	offset int64
	*io.SectionReader
}

func (p piece) end() int64 { return p.offset + p.Size() }

// contentOf returns nil for a file whose names an excerpt could not give.
func contentOf(file *object.File) *content {
	holes, ok := file.Symbols.Unneeded()
	if !ok {
		return nil
	}
	c, size, at := &content{debug: file.Symbols.DebugFile()}, uint64(file.ELF.Size), uint64(0)
	slices.SortFunc(holes, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
	for _, hole := range append(holes, [2]uint64{size, size}) {
		if start, end := hole[0], hole[1]; at <= start && start <= end && end <= size {
			if start > at || start == size {
				c.pieces = append(c.pieces, piece{int64(at), io.NewSectionReader(file.ELF, int64(at), int64(start-at))})
			}
			at = end
		}
	}
	return c
}

// storedBytes is at least the size of the archive, apart from the stand-ins.
func (c *content) storedBytes() int64 {
	bytes := int64(2 * entryBytes)
	for _, p := range c.pieces {
		bytes += p.Size() + entryBytes
	}
	if c.debug != nil {
		bytes += c.debug.Size()
	}
	return bytes
}

// write does not compress, so that the archive can be read in place.
func (c *content) write(w io.Writer, list standIns) error {
	archive := zip.NewWriter(w)
	add := func(name string, bytes *io.SectionReader) error {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err == nil {
			_, err = io.CopyN(entry, io.NewSectionReader(bytes, 0, bytes.Size()), bytes.Size())
		}
		return err
	}
	if err := add(standInsName, io.NewSectionReader(bytes.NewReader(list), 0, int64(len(list)))); err != nil {
		return err
	}
	if c.debug != nil {
		if err := add(debugName, c.debug); err != nil {
			return err
		}
	}
	for _, p := range c.pieces {
		if err := add(fmt.Sprint(piecePrefix, p.offset), p.SectionReader); err != nil {
			return err
		}
	}
	return archive.Close()
}

// read returns the content of an archive. With verify it reads all of it, since damage would give false names.
func read(r io.ReaderAt, size int64, verify bool) (*content, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, err
	}
	if len(archive.File) > maxPieces {
		return nil, fmt.Errorf("more than %d pieces", maxPieces)
	}
	var c content
	for _, entry := range archive.File {
		start, err := entry.DataOffset()
		if err != nil || entry.Method != zip.Store || entry.UncompressedSize64 > uint64(size) {
			return nil, cmp.Or(err, zip.ErrFormat)
		}
		if verify {
			if err := copyEntry(io.Discard, entry); err != nil {
				return nil, err
			}
		}
		bytes := io.NewSectionReader(r, start, int64(entry.UncompressedSize64))
		switch entry.Name {
		case debugName:
			c.debug = bytes
			continue
		case standInsName:
			c.standIns = entry
			continue
		}
		offset, err := strconv.ParseInt(strings.TrimPrefix(entry.Name, piecePrefix), 10, 64)
		if err != nil || offset < c.size() || offset > math.MaxInt64-size {
			return nil, fmt.Errorf("a piece is named %q", entry.Name)
		}
		c.pieces = append(c.pieces, piece{offset, bytes})
	}
	return &c, nil
}

// copyEntry fails if the checksum is wrong.
func copyEntry(w io.Writer, entry *zip.File) error {
	bytes, err := entry.Open()
	if err != nil {
		return err
	}
	_, err = io.Copy(w, bytes)
	return errors.Join(err, bytes.Close())
}

func (c *content) readStandIns() (standIns, error) {
	if c.standIns == nil {
		return nil, nil
	}
	if c.standIns.UncompressedSize64 > maxStandInBytes {
		return nil, fmt.Errorf("more than %d bytes of stand-ins", maxStandInBytes)
	}
	list := bytes.NewBuffer(make([]byte, 0, c.standIns.UncompressedSize64+bytes.MinRead))
	err := copyEntry(list, c.standIns)
	return list.Bytes(), err
}

// findStandIns opens the content afresh, so that they hold for its names, and so that what this reads is let go at once.
func (c *content) findStandIns(path string) (standIns, bool) {
	file, err := c.open(path)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	return standInsOf(file)
}

func (c *content) size() int64 {
	if len(c.pieces) == 0 {
		return 0
	}
	return c.pieces[len(c.pieces)-1].end()
}

// ReadAt reads the binary.
func (c *content) ReadAt(into []byte, offset int64) (int, error) {
	if offset < 0 || offset >= c.size() {
		return 0, io.EOF
	}
	within := into[:min(int64(len(into)), c.size()-offset)]
	clear(within)
	end := offset + int64(len(within))
	for i := sort.Search(len(c.pieces), func(i int) bool { return c.pieces[i].end() > offset }); i < len(c.pieces) && c.pieces[i].offset < end; i++ {
		p := c.pieces[i]
		if from, to := max(offset, p.offset), min(end, p.end()); from < to {
			if n, err := p.ReadAt(within[from-offset:to-offset], from-p.offset); int64(n) < to-from {
				return int(from-offset) + n, err
			}
		}
	}
	if len(within) < len(into) {
		return len(within), io.EOF
	}
	return len(within), nil
}

func (c *content) open(path string) (*object.File, error) {
	return object.OpenReader(c, c.size(), path, symbolize.Options{DebugFile: func() *io.SectionReader { return c.debug }})
}
