// Package object holds an open executable file together with all that is built from it, and wires those parts to
// each other. Code is addressed by file offset.
package object

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/unwindtables"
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
}

// Open takes over a descriptor, and closes it if it fails. It sets the options' FunctionAt itself.
func Open(descriptor *os.File, path string, options symbolize.Options) (*File, error) {
	var file *File
	info, err := descriptor.Stat()
	if err == nil {
		file, err = OpenReader(descriptor, info.Size(), path, options)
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
	return OpenReader(bytes.NewReader(image), int64(len(image)), path, options)
}

// OpenReader opens bytes that must stay readable until Close.
func OpenReader(r io.ReaderAt, size int64, path string, options symbolize.Options) (_ *File, err error) {
	f := &File{Path: path}
	options.FunctionAt = f.functionAt
	f.ELF, err = elffile.Open(r, size)
	if err == nil && strings.HasPrefix(path, proc.MemoryFilePrefix) && loadedSize(f.ELF) > uint64(size) {
		err = elffile.ErrNotELF // A packer has put one segment there, which happens to be the first.
	}
	if err == nil {
		f.Symbols, err = symbolize.Open(f.ELF, size, path, options)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return f, nil
}

// Descriptor returns the open file that holds the bytes, or nil if they are in memory.
func (f *File) Descriptor() *os.File { return f.descriptor }

// Tables returns the unwind information.
func (f *File) Tables() (*unwindtables.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables == nil {
		tables, err := unwindtables.Open(f.ELF, f.ELF.Size)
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

// Bias returns what turns the file's stated addresses into those of a process, given a mapping of its code there.
func (f *File) Bias(start, offset uint64) (uint64, bool) {
	for _, segment := range f.ELF.Progs {
		// The mapping starts at a page, which may be before its segment does.
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 && offset < segment.Off+segment.Filesz {
			return start - offset + segment.Off - segment.Vaddr, true
		}
	}
	return 0, false
}
