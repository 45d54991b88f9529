// Package object holds an open executable file together with all that is built from it, and wires those parts to
// each other. Code is addressed by file offset.
package object

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/ghc"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// File is a program, a library or the vDSO. Opening one reads only its headers. It is safe for concurrent use.
type File struct {
	// Path is the name by which the process knows the file.
	Path    string
	ELF     *elffile.File
	Symbols *symbolize.File

	descriptor *os.File

	mu     sync.Mutex
	tables *unwindtables.File

	haskell sync.Once
	runtime *ghc.Runtime
}

// Open takes over a descriptor, and closes it if it fails. It sets the options' FunctionAt itself.
func Open(descriptor *os.File, path string, options symbolize.Options) (*File, error) {
	var file *File
	info, err := descriptor.Stat()
	if err == nil {
		file, err = open(descriptor, info.Size(), path, options)
	}
	if err != nil {
		_ = descriptor.Close()
		return nil, err
	}
	file.descriptor = descriptor
	return file, nil
}

// OpenImage opens a file that is in memory.
func OpenImage(image []byte, path string, options symbolize.Options) (*File, error) {
	return open(bytes.NewReader(image), int64(len(image)), path, options)
}

// OpenMapping opens the file or the vDSO behind a mapping of a live process. Debug files are looked for in root
// first, for as long as it stays open. It may be nil.
func OpenMapping(pid int, m *proc.Mapping, root *proc.Root, options symbolize.Options) (*File, error) {
	if m.IsVDSO() {
		image, err := proc.VDSO()
		if err != nil {
			return nil, err
		}
		return OpenImage(image, m.Path, options)
	}
	descriptor, err := proc.OpenMapping(pid, m, root)
	if err != nil {
		return nil, err
	}
	if root != nil {
		options.Open = root.Open
	}
	return Open(descriptor, m.Path, options)
}

func open(r io.ReaderAt, size int64, path string, options symbolize.Options) (_ *File, err error) {
	f := &File{Path: path}
	options.FunctionAt = f.functionAt
	f.ELF, err = elffile.Open(r, size)
	if err == nil && strings.HasPrefix(path, proc.MemoryFilePrefix) && loadedSize(f.ELF) > uint64(size) {
		err = elffile.ErrNotELF // A packer has put one segment there, which happens to be the first.
	}
	if err == nil {
		f.Symbols, err = symbolize.Open(r, size, path, options)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return f, nil
}

// Descriptor returns the open file that holds the bytes, or nil if they are in memory.
func (f *File) Descriptor() *os.File { return f.descriptor }

// Tables returns the unwind information. It fails only if the file has changed since it was opened, or was closed.
func (f *File) Tables() (*unwindtables.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables == nil {
		tables, err := unwindtables.Open(f.ELF.Reader, f.ELF.Size)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", f.Path, err)
		}
		tables.SetDebugFile(f.debugFile)
		f.tables = tables
	}
	return f.tables, nil
}

func (f *File) debugFile() (io.ReaderAt, int64) {
	if debug := f.Symbols.DebugFile(); debug != nil {
		return debug, debug.Size()
	}
	return nil, 0
}

func (f *File) functionAt(offset uint64) (start, end uint64, ok bool) {
	tables, err := f.Tables()
	if err != nil {
		return 0, 0, false
	}
	return tables.FunctionAt(offset)
}

// Release drops what was built from the file. It is built again when needed.
func (f *File) Release() {
	f.mu.Lock()
	f.tables = nil
	f.mu.Unlock()
	f.Symbols.Release()
}

// Close closes the file and its debug files. Locations stay valid.
func (f *File) Close() {
	f.Release()
	f.Symbols.Close()
	if f.descriptor != nil {
		_ = f.descriptor.Close()
	}
}
