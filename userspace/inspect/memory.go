package inspect

import (
	"io"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/variables"
	"github.com/stackweave/stackweave/userspace/unwind"
)

const (
	pageSize = 4096
	wordSize = 8
	// redZone is how far below the stack pointer a function may keep data.
	redZone = 128
)

// memory keeps the pages of a process that have been read, and so becomes a copy of what matters in it.
type memory struct {
	source io.ReaderAt
	// mappings are in order.
	mappings []proc.Mapping
	pages    map[uint64]*[pageSize]byte
	// resumed says that the process runs again, so that what it can write to is no longer as it was.
	resumed bool
}

// Read fails with unwind.ErrNotCopied for memory that the process had, but that is not to be had now.
func (m *memory) Read(address uint64, into []byte) error {
	for len(into) > 0 {
		page, err := m.page(address &^ (pageSize - 1))
		if err != nil {
			return err
		}
		n := copy(into, page[address%pageSize:])
		into, address = into[n:], address+uint64(n)
	}
	return nil
}

func (m *memory) page(start uint64) (*[pageSize]byte, error) {
	if page := m.pages[start]; page != nil {
		return page, nil
	}
	mapping := proc.Find(m.mappings, start)
	switch {
	case mapping == nil || !mapping.Readable && !mapping.Executable:
		return nil, variables.ErrBadPointer
	case m.resumed && mapping.Writable:
		return nil, unwind.ErrNotCopied
	}
	page := new([pageSize]byte)
	if _, err := m.source.ReadAt(page[:], int64(start)); err != nil {
		return nil, unwind.ErrNotCopied
	}
	m.pages[start] = page
	return page, nil
}
