package inspect

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/variables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxOpenFiles is how many files an Inspector keeps from one process to the next.
const maxOpenFiles = 512

// fileKey tells the files of one process apart.
type fileKey struct {
	device, inode uint64
	path          string
}

func keyOf(m *proc.Mapping) fileKey { return fileKey{m.Device, m.Inode, m.Path} }

// version tells files apart from one process to the next. An open file keeps its inode's number from being used again.
type version struct {
	fileKey
	changed unix.Timespec
	// image is set for the vDSO alone.
	image string
}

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

// prepare builds the indexes that a first look-up needs, so that no pause has to wait for them.
func (f *file) prepare() {
	if f.err != nil {
		return
	}
	if offset, loaded := f.ELF.OffsetOf(f.ELF.Entry); loaded && f.ELF.Entry != 0 {
		_, _ = f.tables.RowAt(offset)
	}
}

// endProcess lets go of what belongs to the process that has been read.
func (in *Inspector) endProcess() {
	for _, f := range in.embedded {
		f.Close()
	}
	in.embedded = nil
	if in.root != nil {
		_ = in.root.Close()
	}
	if in.root = nil; len(in.files) > maxOpenFiles {
		in.closeFiles()
	}
}

func (in *Inspector) openInRoot(path string) (*os.File, error) {
	if in.root == nil {
		return nil, fs.ErrNotExist
	}
	return in.root.Open(path)
}

// adopt takes over a descriptor, and returns the file that was read before if it is the same.
func (in *Inspector) adopt(descriptor *os.File, path string) *file {
	var stat unix.Stat_t
	err := unix.Fstat(int(descriptor.Fd()), &stat)
	key := version{fileKey: fileKey{stat.Dev, stat.Ino, path}, changed: stat.Ctim}
	if err != nil || in.files[key] != nil {
		_ = descriptor.Close()
		return cmp.Or(in.files[key], &file{err: err})
	}
	return in.keep(key, newFile(object.Open(descriptor, path, in.symbols)))
}

func (in *Inspector) adoptVDSO(image []byte) *file {
	key := version{image: string(image)}
	if known := in.files[key]; known != nil {
		return known
	}
	return in.keep(key, newFile(object.OpenImage(image, proc.VDSOName, in.symbols)))
}

func (in *Inspector) keep(key version, f *file) *file {
	if f.err == nil {
		in.files[key] = f
	}
	return f
}

func (in *Inspector) closeFiles() {
	for _, f := range in.files {
		f.Close()
	}
	clear(in.files)
}

// isJIT recognises a file that only holds the code which a process has written, such as a memfd.
func (f *file) isJIT() bool { return errors.Is(f.err, elffile.ErrNotELF) }
