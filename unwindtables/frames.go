package unwindtables

import (
	"errors"
	"sort"
)

const (
	// blockSize is how many entries of the header's index are read at a time.
	blockSize = 512
	// maxTwins is how many FDEs for one address are tried. Empty functions share the address of the next.
	maxTwins = 8
)

// errBadIndex makes locate give up the index of .eh_frame_hdr for a scanned one.
var errBadIndex = errors.New("bad index")

// frames is the source of the rows in an .eh_frame or a .debug_frame.
type frames struct {
	records recordReader
	header  *header
	// entries is the part of the index at hand, which settles the addresses from low up to high.
	entries   []indexEntry
	low, high uint64
	// blockStarts holds the first address of each block of the header's index, or zero until it is read.
	blockStarts []uint64
	buffer      []byte

	// fde is the last that was found, or fault tells why it cannot be read.
	fde   fde
	fault error
	// Its entry in the index settles the addresses from entryStart up to entryEnd.
	entryStart, entryEnd uint64
	// entryIndex is that entry's place in entries.
	entryIndex int
	program    program
}

func newFrames(s *section) *frames {
	return &frames{records: recordReader{section: s}, header: s.header}
}

func (f *frames) locate(address uint64) (extent, error) {
	bias := f.records.section.bias
	address -= bias
	if address < f.entryStart || address >= f.entryEnd {
		err := f.find(address)
		if errors.Is(err, errBadIndex) {
			f.header, f.high = nil, 0
			err = f.find(address)
		}
		if err != nil {
			f.forget()
			return extent{}, err
		}
	}
	if f.fault != nil {
		return extent{start: f.entryStart + bias, length: f.entryEnd - address, covered: true}, nil
	}
	if address >= f.fde.end {
		return extent{length: f.entryEnd - address}, nil
	}
	found := extent{start: f.fde.start + bias, end: f.fde.end + bias, length: min(f.fde.end, f.entryEnd) - address}
	found.covered = !f.fde.describesStgRun()
	return found, nil
}

// forget makes the next locate read its FDE afresh.
func (f *frames) forget() { f.entryEnd = 0 }

// find reads the FDE of the last entry at or before an address.
func (f *frames) find(address uint64) error {
	if address < f.low || address >= f.high {
		if err := f.loadEntries(address); err != nil {
			return err
		}
	}
	after := sort.Search(len(f.entries), func(i int) bool { return f.entries[i].start > address })
	f.fde, f.fault, f.entryStart, f.entryEnd = fde{}, nil, f.low, f.high
	if after < len(f.entries) {
		f.entryEnd = f.entries[after].start
	}
	if after == 0 {
		return nil
	}
	f.entryStart, f.entryIndex = f.entries[after-1].start, after-1
	for i := after - 1; i >= max(0, after-maxTwins) && f.entries[i].start == f.entryStart && f.fde.start == f.fde.end; i-- {
		found, err := f.records.read(f.entries[i].record)
		if err == nil {
			err = f.records.parseFDE(&f.fde, found)
		}
		switch {
		case err != nil && !errors.Is(err, errMalformed):
			return err
		case err != nil:
			f.fault = err
			return nil
		case f.header != nil && f.fde.start != f.entryStart:
			return errBadIndex
		}
	}
	return nil
}

// loadEntries reads the part of the index that settles an address. With no header, that is all of a scanned one.
func (f *frames) loadEntries(address uint64) (err error) {
	f.low, f.high = 0, 0
	if f.header == nil {
		if f.entries, err = f.records.section.scanned(); err == nil {
			f.high = ^uint64(0)
		}
		return err
	}
	blocks := (f.header.count + blockSize - 1) / blockSize
	if f.blockStarts == nil {
		f.blockStarts, f.buffer = make([]uint64, blocks), make([]byte, 8*min(f.header.count, maxTwins+blockSize))
	}
	block := sort.Search(blocks-1, func(i int) bool {
		if err == nil && f.blockStarts[i+1] == 0 {
			if f.entries, err = f.header.read(f.entries[:0], f.buffer[:8], (i+1)*blockSize); err == nil {
				f.blockStarts[i+1] = f.entries[0].start
			}
		}
		return f.blockStarts[i+1] > address
	})
	if err != nil {
		return err
	}
	return f.loadBlock(block)
}

// loadBlock reads a block, and the twins that may come before it. It returns errBadIndex unless they are in order and
// lead into the section.
func (f *frames) loadBlock(block int) (err error) {
	first, end := max(0, block*blockSize-maxTwins), min(f.header.count, (block+1)*blockSize)
	if f.entries, err = f.header.read(f.entries[:0], f.buffer[:8*(end-first)], first); err != nil {
		return err
	}
	high := ^uint64(0)
	if end < f.header.count {
		high = f.blockStarts[block+1]
	}
	next := high
	for i := len(f.entries) - 1; i >= 0; i-- {
		entry := &f.entries[i]
		entry.record -= f.records.section.address
		if entry.start > next || entry.record >= f.records.section.size {
			return errBadIndex
		}
		next = entry.start
	}
	f.low, f.high = f.blockStarts[block], high
	return nil
}

func (f *frames) rows(from uint64, visit func(*Row) bool) error {
	if f.fault != nil {
		return f.fault
	}
	if f.records.work += uint64(len(f.fde.instructions.Data)); f.records.work > maxWork {
		return errTooMuchWork
	}
	p, bias := &f.program, f.records.section.bias
	for p.start(&f.fde); p.next(); {
		p.row.Start, p.row.End = p.row.Start+bias, p.row.End+bias
		if p.row.End > from && !visit(&p.row) {
			return nil
		}
	}
	return p.code.err()
}

// endLookup starts the count of work afresh, and lets go of what an unusually large record left behind.
func (f *frames) endLookup() {
	const usualStates = 8
	f.records.work = 0
	if cap(f.records.window.data) > largestRead || cap(f.program.remembered) > usualStates {
		f.records.window, f.program, f.fde = window{}, program{}, fde{}
		f.forget()
	}
}
