package proc

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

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
