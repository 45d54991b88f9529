package parked

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	pageSize = 4096
	// A read of a few words is most often followed by one just above, and a system call costs more than the bytes.
	fewBytes, readAhead = 64, 512
	maxCodePages        = 256
)

// memory reads a running process with few system calls.
type memory struct {
	source proc.Memory
	// code holds the executable mappings. Their pages are taken not to change, so Forget leaves codePages.
	code      []proc.Mapping
	codePages map[uint64]*[pageSize]byte
	// windows have what was read since Forget, and last is the one that was fetched last.
	windows [4]window
	last    int
	ranges  []unix.RemoteIovec
	// gone says that the process has ended, and refusal that it may not be read.
	gone    bool
	refusal error
}

type window struct {
	start, size uint64
	data        [pageSize]byte
}

// Forget implements runtimes.Running.
func (m *memory) Forget() {
	for i := range m.windows {
		m.windows[i].size = 0
	}
}

// recall forgets what has been read, and answers from some bytes that were fetched elsewhere.
func (m *memory) recall(address uint64, data []byte) {
	m.Forget()
	w := &m.windows[(m.last+1)%len(m.windows)]
	w.start, w.size = address, uint64(copy(w.data[:], data))
}

// Executable implements runtimes.Running.
func (m *memory) Executable(address uint64) bool { return proc.Find(m.code, address) != nil }

// Read implements runtimes.Memory.
func (m *memory) Read(address uint64, into []byte) error {
	size, inPage := uint64(len(into)), address%pageSize
	for i := range m.windows {
		if w := &m.windows[i]; address-w.start < w.size && size <= w.size-(address-w.start) {
			copy(into, w.data[address-w.start:])
			return nil
		}
	}
	if size > fewBytes || inPage+size > pageSize {
		return m.fetch(address, into)
	}
	if m.Executable(address) {
		page, err := m.codePage(address - inPage)
		if err == nil {
			copy(into, page[inPage:])
		}
		return err
	}
	// Reads that run on are of a deep stack.
	ahead := uint64(readAhead)
	if last := &m.windows[m.last]; last.size > 0 && address-last.start-last.size < pageSize {
		ahead = pageSize
	}
	m.last = (m.last + 1) % len(m.windows)
	w := &m.windows[m.last]
	w.start, w.size = address, min(ahead, pageSize-inPage)
	if err := m.fetch(address, w.data[:w.size]); err != nil {
		w.size = 0
		return err
	}
	copy(into, w.data[:])
	return nil
}

// ReadTogether implements runtimes.Running.
func (m *memory) ReadTogether(pieces []runtimes.Piece, into []byte) error {
	const mostInOneCall = 1024 // IOV_MAX
	for part := range slices.Chunk(pieces, mostInOneCall) {
		size := 0
		m.ranges = m.ranges[:0]
		for _, piece := range part {
			m.ranges, size = append(m.ranges, unix.RemoteIovec{Base: uintptr(piece.Address), Len: piece.Size}), size+piece.Size
		}
		if m.source.Gather(into[:size], m.ranges) < size {
			return unix.EFAULT
		}
		into = into[size:]
	}
	return nil
}

func (m *memory) codePage(start uint64) (*[pageSize]byte, error) {
	if page := m.codePages[start]; page != nil {
		return page, nil
	}
	page := new([pageSize]byte)
	if err := m.fetch(start, page[:]); err != nil {
		return nil, err
	}
	if m.codePages == nil || len(m.codePages) >= maxCodePages {
		m.codePages = map[uint64]*[pageSize]byte{}
	}
	m.codePages[start] = page
	return page, nil
}

func (m *memory) fetch(address uint64, into []byte) error {
	_, err := m.source.ReadAt(into, int64(address))
	if errors.Is(err, unix.ESRCH) {
		m.gone = true
	} else if errors.Is(err, unix.EPERM) {
		m.refusal = err
	}
	return err
}
