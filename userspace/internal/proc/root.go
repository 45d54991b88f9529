package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// ErrNotRegular is the cause of a refusal to open a FIFO, a device, a directory or a file that the kernel makes up.
var ErrNotRegular = errors.New("not a regular file")

// Root is a directory that paths, and the symbolic links on them, cannot leave. It is safe for concurrent use.
type Root struct {
	directory *os.File
	tmp       *Root // nil unless it is held
}

// OpenRoot opens a process's root directory. The root stays usable after the process has exited, although the
// mounts below it go with the last process of their namespace.
func OpenRoot(pid int) (*Root, error) {
	tid, err := LiveThread(pid)
	if err != nil {
		return nil, err
	}
	return OpenDirectory(pathOf(tid, "root"))
}

// OpenDirectory opens any directory as a root.
func OpenDirectory(path string) (*Root, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Root{directory: os.NewFile(uintptr(fd), path)}, nil
}

// Close releases the directory. Later calls to Open fail.
func (r *Root) Close() error {
	if r.tmp != nil {
		_ = r.tmp.Close()
	}
	return r.directory.Close()
}

// HoldTmp lets OpenTemporary succeed after a container has exited, although its /tmp was a mount of its own. It must
// come before any concurrent use.
func (r *Root) HoldTmp() {
	if handle, err := r.resolve("/tmp"); err == nil {
		r.tmp = &Root{directory: os.NewFile(uintptr(handle), "/tmp")}
	}
}

// RootID is equal for two open roots that show the same files, so processes can share one.
type RootID struct{ mount, inode uint64 }

// Hash is a number that stands for the id.
func (id RootID) Hash() uint64 { return id.mount<<40 ^ id.inode }

// ID identifies the root.
func (r *Root) ID() (RootID, error) {
	var stat unix.Statx_t
	err := r.use(func(fd int) error {
		return unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_INO|unix.STATX_MNT_ID, &stat)
	})
	return RootID{stat.Mnt_id, stat.Ino}, err
}

// use keeps a concurrent Close from freeing the descriptor's number during a call.
func (r *Root) use(call func(fd int) error) error {
	raw, err := r.directory.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = call(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// Open opens a regular file for reading.
func (r *Root) Open(path string) (*os.File, error) {
	handle, err := r.resolve(path)
	return reopen(handle, path, err)
}

func (r *Root) resolve(path string) (handle int, err error) {
	const attempts = 16 // a rename or mount anywhere on the machine makes the kernel give up on a ".."
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	err = r.use(func(fd int) (err error) {
		for range attempts {
			if handle, err = unix.Openat2(fd, path, &how); err != unix.EAGAIN && err != unix.EINTR {
				break
			}
		}
		return err
	})
	return handle, err
}

// OpenRegular opens a regular file of our own file system for reading, with the same care as Root.Open.
func OpenRegular(path string) (*os.File, error) {
	handle, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	return reopen(handle, path, err)
}

// reopen opens the very file that it has checked, with no second look-up that a rename could win.
// It consumes the result of an O_PATH open, which neither waits for a FIFO nor wakes a device's driver.
func reopen(handle int, path string, err error) (*os.File, error) {
	fd := -1
	if err == nil {
		if err = checkRegular(handle); err == nil {
			// O_NONBLOCK keeps the holder of a lease from making us wait.
			fd, err = unix.Open("/proc/self/fd/"+strconv.Itoa(handle), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		}
		_ = unix.Close(handle)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Duplicate returns a second descriptor of an open file.
func Duplicate(file *os.File) (*os.File, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	second := -1
	if closed := raw.Control(func(fd uintptr) { second, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil || err != nil {
		return nil, &fs.PathError{Op: "duplicate", Path: file.Name(), Err: errors.Join(closed, err)}
	}
	return os.NewFile(uintptr(second), file.Name()), nil
}

func checkRegular(handle int) error {
	var stat unix.Stat_t
	var system unix.Statfs_t
	if err := errors.Join(unix.Fstat(handle, &stat), unix.Fstatfs(handle, &system)); err != nil {
		return err
	}
	switch system.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC:
		return ErrNotRegular // reading these can block or consume, as with /proc/kmsg
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ErrNotRegular
	}
	return nil
}

// OpenTemporary opens a file in /tmp, such as the one in which a JIT compiler names its code. Since anyone can write
// there, the file must belong to the process's user or to root.
func (r *Root) OpenTemporary(name string, user int) (*os.File, error) {
	file, err := r.Open("/tmp/" + name)
	if err != nil && r.tmp != nil {
		file, err = r.tmp.Open(name)
	}
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(int(file.Fd()), &stat); err == nil && stat.Uid != 0 && int(stat.Uid) != user {
		err = fmt.Errorf("it belongs to user %d, and the process to user %d", stat.Uid, user)
	}
	if err != nil {
		_ = file.Close()
		return nil, &fs.PathError{Op: "open", Path: file.Name(), Err: err}
	}
	return file, nil
}
