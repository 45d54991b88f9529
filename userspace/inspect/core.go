package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stackweave/stackweave/userspace/internal/capture"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// maxVDSOSize is far above the two pages that it takes.
const maxVDSOSize = 1 << 20

// CoreOptions say where the files that a core names are now. The zero value looks where they were.
type CoreOptions struct {
	// Executable is the path of the program.
	Executable string
	// Sysroot is a directory that stands for the root of the process's file system.
	Sysroot string
}

// Core reads a core file, written by the kernel or by gcore. A damaged core gives what can be had, and notes that say
// what is missing. A file whose build id differs from the one in the core is noted, and not used.
func (in *Inspector) Core(path string, options CoreOptions) (*Process, error) {
	descriptor, err := proc.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = descriptor.Close() }()
	info, err := descriptor.Stat()
	if err != nil {
		return nil, err
	}
	core, err := capture.OpenCore(descriptor, info.Size())
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return in.readCore(core, filepath.Dir(path), options)
}

// dead is the address space of a process that has left a core.
type dead struct {
	*space
	core       *capture.Core
	executable string
	// nearby are directories that files may have been copied to.
	nearby []string
}

func (in *Inspector) readCore(core *capture.Core, directory string, options CoreOptions) (_ *Process, err error) {
	d := &dead{core: core, executable: options.Executable, nearby: []string{directory}}
	d.space = in.newSpace(&Process{PID: core.PID, Name: core.Name, Notes: core.Damage}, d, d.openFile)
	d.openBytes = func(m *proc.Mapping) (*os.File, error) { return d.openPath(m.Path) }
	defer in.endProcess()
	if options.Sysroot != "" {
		if d.root, err = proc.OpenDirectory(options.Sysroot); err != nil {
			return nil, err
		}
	}
	if d.executable != "" {
		if _, err := os.Stat(d.executable); err != nil {
			return nil, err
		}
		d.nearby = append(d.nearby, filepath.Dir(d.executable))
	}
	d.setMappings(core.Mappings)
	// The wrong program is worth a note even if no stack gets as far as its code.
	if program := d.fileOf(proc.Find(core.Mappings, core.Entry)); program == nil {
		d.note("the core does not say where its program is, so names may be missing")
	} else if program.err != nil {
		d.note("%v", program.err)
	}
	d.read(core.Threads)
	if core.Signal != nil {
		d.setSignal(*core.Signal)
	}
	return d.describe(), nil
}

// ReadAt reads a page from the core or, since cores leave out code and constants, from the file that was mapped.
func (d *dead) ReadAt(page []byte, address int64) (int, error) {
	n, err := d.core.ReadAt(page, address)
	if m := proc.Find(d.mappings, uint64(address)); errors.Is(err, capture.ErrNotDumped) && m != nil && !m.Writable {
		if f, offset := d.fileAt(uint64(address)); f != nil && offset < uint64(f.ELF.Size) {
			data, err := f.ELF.Bytes(offset, min(uint64(len(page)), uint64(f.ELF.Size)-offset))
			return copy(page, data), err
		}
	}
	return n, err
}

// openFile tries the place that the user named or the core gives. Then it tries others, if a build id can tell.
func (d *dead) openFile(m *proc.Mapping) *file {
	if m.IsVDSO() {
		image := make([]byte, min(m.End-m.Start, maxVDSOSize))
		if _, err := d.core.ReadAt(image, int64(m.Start)); err != nil {
			return &file{err: fmt.Errorf("the vDSO is %w", err)}
		}
		return d.adoptVDSO(image)
	}
	buildID := d.core.BuildID(m)
	if program := proc.Find(d.mappings, d.core.Entry); d.executable != "" && program != nil && program.Path == m.Path {
		return d.tryFile(proc.OpenRegular, d.executable, buildID)
	}
	if d.root == nil && m.Deleted && buildID == "" {
		return &file{err: fmt.Errorf("%s was deleted while the process ran", m.Path)}
	}
	first := d.tryFile(d.openPath, m.Path, buildID)
	if first.err == nil {
		return first
	}
	if buildID != "" {
		for _, directory := range append([]string{filepath.Dir(m.Path)}, d.nearby...) {
			if f := d.tryFile(proc.OpenRegular, filepath.Join(directory, filepath.Base(m.Path)), buildID); f.err == nil {
				return f
			}
		}
	}
	if errors.Is(first.err, fs.ErrNotExist) {
		first.err = fmt.Errorf("%s (build id %s) is missing: say where it is with --exe or --sysroot", m.Path, cmp.Or(buildID, "unknown"))
	}
	return first
}

func (d *dead) openPath(path string) (*os.File, error) {
	if d.root != nil {
		return d.root.Open(path)
	}
	return proc.OpenRegular(path)
}

func (d *dead) tryFile(open func(string) (*os.File, error), path, buildID string) *file {
	descriptor, err := open(path)
	if err != nil {
		return &file{err: err}
	}
	f := d.adopt(descriptor, path)
	switch {
	case f.err != nil && (buildID != "" || path == d.executable):
		// The process had an ELF file here. Dropping the cause keeps isJIT from taking it for a JIT compiler's.
		return &file{err: errors.New(f.err.Error())}
	case f.err == nil && buildID != "" && f.ELF.BuildID() != buildID:
		return &file{err: fmt.Errorf("build id mismatch: %s has %s, which does not match the core's %s, so it is not used",
			path, cmp.Or(f.ELF.BuildID(), "none"), buildID)}
	}
	return f
}
