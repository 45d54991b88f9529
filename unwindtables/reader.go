package unwindtables

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/stackweave/stackweave/internal/cursor"
)

const (
	maxFDESize = 32 << 20
	maxCIESize = 4 << 10
	cachedCIEs = 64
	// maxWork bounds the bytes of records that one pass looks at, since an index can make them overlap.
	maxWork = 2 * maxSectionSize

	// A read grows between these sizes while the records are visited in order.
	smallestRead, largestRead = 512, 64 << 10
)

var errTooMuchWork = errors.New("call frame information exceeds the limit on work")

// window holds the part of a section that was read last.
type window struct {
	data   []byte
	offset uint64
}

// at returns the section's bytes from an offset on: at least size of them, unless the section ends first.
func (w *window) at(s *section, offset, size uint64) ([]byte, error) {
	size = min(size, s.size-offset)
	into, held := offset-w.offset, uint64(len(w.data))
	if offset >= w.offset && into+size <= held {
		return w.data[into:], nil
	}
	if into < held+smallestRead {
		size = max(size, min(2*held, largestRead))
	}
	size = min(max(size, smallestRead), s.size-offset)
	if uint64(cap(w.data)) < size {
		w.data = make([]byte, size)
	}
	w.data, w.offset = w.data[:size], offset
	if n, err := s.data.ReadAt(w.data, int64(offset)); n < len(w.data) {
		w.data = nil
		return nil, fmt.Errorf("read call frame information: %w", err)
	}
	return w.data, nil
}

// record is a CIE, an FDE or a terminator. Its fields start after its id, and last until the window moves.
type record struct {
	fields       fields
	isFDE, isCIE bool
	cie, next    uint64
}

func (w *window) record(s *section, offset, limit uint64) (record, error) {
	const longLength = 0xffffffff
	if offset >= s.size || s.size-offset < 4 {
		return record{}, malformed("record at %#x lies outside its section", offset)
	}
	data, err := w.at(s, offset, 12)
	if err != nil {
		return record{}, err
	}
	length, start, idSize := uint64(binary.LittleEndian.Uint32(data)), uint64(4), 4
	if length == longLength && len(data) >= 12 {
		length, start = binary.LittleEndian.Uint64(data[4:]), 12
		if s.debug {
			idSize = 8
		}
	}
	if length > min(limit, s.size-offset-start) {
		return record{}, malformed("record at %#x has %d bytes", offset, length)
	}
	if data, err = w.at(s, offset, start+length); err != nil {
		return record{}, err
	}
	r := record{next: offset + start + length}
	r.fields = fields{Cursor: cursor.Cursor{Data: data[:start+length], Position: int(start)}, address: s.address + offset}
	id := r.fields.Unsigned(idSize)
	if s.debug {
		r.cie, r.isCIE = id, id == 1<<(8*idSize)-1
	} else {
		r.cie, r.isCIE = offset+start-id, id == 0
	}
	r.isFDE = !r.isCIE && r.fields.Err() == nil
	return r, nil
}

// recordReader reads a section's records and holds little of it. It is for one goroutine.
type recordReader struct {
	section    *section
	window     window
	cies       map[uint64]*cie
	lastCIE    *cie
	lastOffset uint64
	// work counts bytes against maxWork.
	work uint64
}

func (r *recordReader) read(offset uint64) (record, error) {
	found, err := r.window.record(r.section, offset, maxFDESize)
	if r.work += uint64(len(found.fields.Data)); r.work > maxWork {
		return record{}, errTooMuchWork
	}
	return found, err
}

func (r *recordReader) parseFDE(d *fde, found record) error {
	if !found.isFDE {
		return malformed("no FDE at %#x", found.fields.address)
	}
	c, err := r.recentCIE(found.cie)
	if err != nil {
		return err
	}
	return d.parse(found.fields, c)
}

func (r *recordReader) recentCIE(offset uint64) (_ *cie, err error) {
	if r.lastCIE == nil || r.lastOffset != offset {
		r.lastCIE, err = r.cie(offset)
		r.lastOffset = offset
	}
	return r.lastCIE, err
}

func (r *recordReader) cie(offset uint64) (*cie, error) {
	if c := r.cies[offset]; c != nil {
		return c, nil
	}
	found, err := new(window).record(r.section, offset, maxCIESize)
	// The read itself counts too, or a section full of references to bad CIEs would be free.
	r.work += uint64(len(found.fields.Data)) + smallestRead/4
	if err != nil {
		return nil, err
	}
	if !found.isCIE {
		return nil, malformed("no CIE at %#x", offset)
	}
	c, err := parseCIE(found.fields, r.section)
	if err != nil {
		return nil, err
	}
	if r.cies == nil || len(r.cies) == cachedCIEs {
		r.cies = map[uint64]*cie{}
	}
	c.plain, r.cies[offset] = c.isPlain(), c
	return c, nil
}
