package inspect

import (
	"errors"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/variables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxOpenFiles is how many files an Inspector keeps from one process to the next.
const maxOpenFiles = 512

// fileKey tells the files of live processes apart. An open file keeps its inode's number from being used again.
type fileKey struct {
	device, inode uint64
	path          string
}

func keyOf(m *proc.Mapping) fileKey { return fileKey{m.Device, m.Inode, m.Path} }

// file is a program or a library, or the reason why it cannot be read.
type file struct {
	*object.File
	err    error
	tables *unwindtables.File
	// locations is indexed by file offset.
	locations map[uint64]*stack.Location

	readModule sync.Once
	// module is nil for a file with no DWARF. Its addresses plus moduleBias are the file's.
	module     *variables.Module
	moduleBias uint64
}

func newFile(opened *object.File, err error) *file {
	if err != nil {
		return &file{err: err}
	}
	tables, err := opened.Tables()
	if err != nil {
		opened.Close()
		return &file{err: err}
	}
	return &file{File: opened, tables: tables, locations: map[uint64]*stack.Location{}}
}

func (f *file) close() {
	if f.err == nil {
		f.Close()
	}
}

// prepare builds the indexes that a first look-up needs, so that no pause has to wait for them.
func (f *file) prepare() {
	if f.err != nil {
		return
	}
	if offset, loaded := f.ELF.OffsetOf(f.ELF.Entry); loaded && f.ELF.Entry != 0 {
		_, _ = f.tables.RowAt(offset)
	}
}

// liveFile opens the file behind a mapping of a live process.
func (in *Inspector) liveFile(pid int, m *proc.Mapping, root *proc.Root) *file {
	f := in.files[keyOf(m)]
	if f == nil {
		if f = newFile(object.OpenMapping(pid, m, root, in.symbols)); f.err == nil {
			in.files[keyOf(m)] = f
		}
	}
	return f
}

func (in *Inspector) closeFiles() {
	for _, f := range in.files {
		f.close()
	}
	clear(in.files)
}

// isJIT recognises a file that only holds the code which a process has written, such as a memfd.
func (f *file) isJIT() bool { return errors.Is(f.err, elffile.ErrNotELF) }
