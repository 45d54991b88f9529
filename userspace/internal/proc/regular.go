package proc

import (
	"errors"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// ErrNotRegular is the cause of a refusal to open a FIFO, a device, a directory or a file that the kernel makes up.
var ErrNotRegular = errors.New("not a regular file")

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
