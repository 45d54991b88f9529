package inspect

import (
	"errors"
	"hash/maphash"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/internal/variables"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// maxOpenFiles is how many files an Inspector keeps from one process to the next.
const maxOpenFiles = 512

// fileKey tells the files of one process apart.
type fileKey struct {
	device, inode uint64
	path          string
}

func keyOf(m *proc.Mapping) fileKey { return fileKey{m.Device, m.Inode, m.Path} }

// file is a program or a library, or the reason why it cannot be read.
type file struct {
	*object.File
	cached *naming.File
	err    error
	tables *unwindtables.File
	// golang is nil until the file has been searched for Go's runtime.
	golang *goFile

	readModule sync.Once
	// module is nil for a file with no DWARF. Its addresses plus moduleBias are the file's.
	module     *variables.Module
	moduleBias uint64
}

// keep returns the file with a key, which it opens unless an earlier process had it too.
func (in *Inspector) keep(key source.FileKey, open func(symbolize.Options) (*object.File, error)) *file {
	cached, isNew, err := in.cache.Keep(key, open)
	if err != nil {
		return &file{err: err}
	} else if !isNew {
		return in.files[cached]
	}
	tables, err := cached.Object().Tables()
	if err != nil {
		in.cache.Drop(cached)
		return &file{err: err}
	}
	in.files[cached] = &file{File: cached.Object(), cached: cached, tables: tables}
	return in.files[cached]
}

// keepEmbedded is keep for a file that was found within another, or in memory. It lasts as long as its process is read.
func (in *Inspector) keepEmbedded(open func(symbolize.Options) (*object.File, error)) *file {
	f := in.keep(source.FileKey{InMemory: 1, Part: uint32(len(in.embedded))}, open)
	if f.err == nil {
		in.embedded = append(in.embedded, f)
	}
	return f
}

func (in *Inspector) drop(f *file) {
	in.cache.Drop(f.cached)
	delete(in.files, f.cached)
}

// prepare builds the indexes that a first look-up needs, so that no pause has to wait for them.
func (f *file) prepare() {
	if f == nil || f.err != nil {
		return
	}
	if offset, loaded := f.ELF.OffsetOf(f.ELF.Entry); loaded && f.ELF.Entry != 0 {
		_, _ = f.tables.RowAt(offset)
	}
}

// endProcess lets go of what belongs to the process that has been read.
func (in *Inspector) endProcess() {
	for _, f := range in.embedded {
		in.drop(f)
	}
	in.embedded = nil
	if in.root != nil {
		_ = in.root.Close()
	}
	in.root = nil
	if len(in.files) > maxOpenFiles {
		for _, f := range in.files {
			in.drop(f)
		}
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
	// An open file keeps its inode's number from being used again. One that is met by two paths is shown by each.
	key, taken := source.KeyOf(&stat), false
	key.Instance = maphash.String(in.seed, path) + uint64(stat.Ctim.Nano())
	f := &file{err: err}
	if err == nil {
		f = in.keep(key, func(options symbolize.Options) (*object.File, error) {
			taken = true
			return object.Open(descriptor, path, options)
		})
	}
	if !taken {
		_ = descriptor.Close()
	}
	return f
}

func (in *Inspector) adoptVDSO(image []byte) *file {
	return in.keep(source.FileKey{Instance: maphash.Bytes(in.seed, image)}, func(options symbolize.Options) (*object.File, error) {
		return object.OpenImage(image, proc.VDSOName, options)
	})
}

// isJIT recognises a file that only holds the code which a process has written, such as a memfd.
func (f *file) isJIT() bool { return errors.Is(f.err, elffile.ErrNotELF) }
