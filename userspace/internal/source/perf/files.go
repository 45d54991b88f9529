package perf

import (
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// files gives ids to the files that processes map, as the kernel's walk does.
type files struct {
	announce func(record any)
	// forgotten counts the calls of ForgetFile.
	forgotten atomic.Uint64

	mutex     sync.Mutex
	known     map[version]*file
	announced map[source.FileKey]*file
	lastID    source.FileID
}

// file is an announcement. Its id is zero once it has been forgotten.
type file struct {
	id       source.FileID
	versions []version
}

// version tells a file from one that has since been written over it, without opening either.
type version struct {
	path           string
	device, inode  uint64
	size, modified int64
}

// mapping is a range of a process's code.
type mapping struct {
	proc.Mapping
	// file is nil until it is first needed. memory, unless zero, has anonymous code searched for an ELF file that
	// was unpacked there, and tells it from other such code.
	file   *file
	memory uint64
	isJIT  bool
}

// firstFrame returns the frame at the start of a mapping.
func (fs *files) firstFrame(m *mapping, pid int) source.Frame {
	id := fs.idOf(m, pid)
	switch {
	case id == 0 || m.IsFile() && m.Offset+m.End-m.Start > math.MaxUint32:
		return source.AddressFrame(m.Start)
	case m.IsFile():
		return source.FileFrame(id, uint32(m.Offset))
	}
	return source.FileFrame(id, 0)
}

// idOf announces a mapping's file if that is new. It returns zero for a JIT compiler's code.
func (fs *files) idOf(m *mapping, pid int) source.FileID {
	if m.isJIT || !m.IsFile() && !m.IsVDSO() && m.memory == 0 {
		return 0
	}
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if m.file != nil && m.file.id != 0 {
		return m.file.id
	}
	record := &source.File{PID: pid, TID: pid, Start: m.Start, End: m.End, Path: m.Path, MountPath: m.Path}
	switch {
	case m.IsVDSO():
		m.file = fs.announced[source.FileKey{}]
	case m.IsFile():
		m.file = fs.open(m, record)
	default:
		record.Key = source.FileKey{InMemory: 1, Instance: m.memory, Inode: m.Start, Size: m.End - m.Start}
		m.file = fs.add(record)
	}
	if m.isJIT = m.file == nil; m.isJIT {
		return 0
	}
	return m.file.id
}

func (fs *files) open(m *mapping, record *source.File) *file {
	wanted := version{path: m.Path, device: m.Device, inode: m.Inode}
	for _, path := range []string{fmt.Sprintf("/proc/%d/root%s", record.PID, m.Path), m.Path} {
		if info, err := os.Stat(path); err == nil {
			wanted.size, wanted.modified = info.Size(), info.ModTime().UnixNano()
			break
		}
	}
	if known := fs.known[wanted]; known != nil {
		return known
	}
	root, err := proc.OpenRoot(record.PID)
	if err == nil {
		defer func() { _ = root.Close() }()
		id, _ := root.ID()
		record.Root = id.Hash()
	}
	// If it cannot be opened, no file has this key, and walks end in it.
	record.Key = source.FileKey{Inode: m.Inode, Instance: m.Device, ModifiedSeconds: -1}
	if record.Opened, err = proc.OpenMapping(record.PID, &m.Mapping, root); err == nil {
		record.Key, _ = fs.KeyOfFile(record.Opened)
	} else if m.Deleted {
		return nil // Code in shared memory that has no name is a JIT compiler's.
	}
	f := fs.add(record)
	fs.known[wanted], f.versions = f, append(f.versions, wanted)
	return f
}

func (fs *files) add(record *source.File) *file {
	if known := fs.announced[record.Key]; known != nil {
		_ = record.Opened.Close()
		return known
	}
	fs.lastID = fs.lastID%(source.FirstOwnFileID-1) + 1
	record.ID, fs.announced[record.Key] = fs.lastID, &file{id: fs.lastID}
	fs.announce(record)
	return fs.announced[record.Key]
}

// SetFile implements source.Mirror. Only the id matters, of a file that was not announced.
func (fs *files) SetFile(key source.FileKey, state source.FileState) error {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if fs.announced[key] == nil {
		fs.announced[key] = &file{id: state.ID}
	}
	return nil
}

// ForgetFile implements source.Mirror.
func (fs *files) ForgetFile(key source.FileKey) error {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if f := fs.announced[key]; f != nil {
		for _, v := range f.versions {
			delete(fs.known, v)
		}
		f.id, f.versions = 0, nil
		delete(fs.announced, key)
		fs.forgotten.Add(1)
	}
	return nil
}

// KeyOfFile implements source.Mirror.
func (*files) KeyOfFile(descriptor *os.File) (source.FileKey, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(descriptor.Fd()), &stat)
	return source.KeyOf(&stat), err
}
