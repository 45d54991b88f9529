package export

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// File is a destination that was found writable, and is replaced all at once or not at all.
// Under sudo it belongs to the user who ran sudo. A symbolic link in its place is replaced, never followed.
type File struct {
	path, name string
	// directory stays open so that the path is resolved once.
	directory int
	// unnamed is set if the content can be written under no name, so that our death leaves nothing behind.
	unnamed bool
}

// Prepare checks that a file can be written, and leaves nothing on disk. Close the result.
func Prepare(path string) (*File, error) {
	directory, name := filepath.Split(path)
	linksLeft := 40 // as in the kernel
	fd, err := openDirectory(unix.AT_FDCWD, directory, &linksLeft)
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	f := &File{path: path, name: name, directory: fd}
	if err := f.probe(); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	return f, nil
}

func (f *File) probe() error {
	var stat unix.Stat_t
	err := unix.Fstatat(f.directory, f.name, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
	switch kind := stat.Mode & unix.S_IFMT; {
	case errors.Is(err, unix.ENOENT):
	case err != nil:
		return err
	case kind == unix.S_IFDIR:
		return unix.EISDIR
	case kind != unix.S_IFREG && kind != unix.S_IFLNK:
		return errors.New("not a regular file")
	}
	// Not every file system has O_TMPFILE, and to name such a file needs /proc.
	if f.unnamed = true; f.rehearse() == nil {
		return nil
	}
	f.unnamed = false
	return f.rehearse()
}

func (f *File) rehearse() error {
	temporary, name, err := f.createTemporary()
	if err != nil {
		return err
	}
	return errors.Join(f.link(temporary, name), temporary.Close(), unix.Unlinkat(f.directory, name, 0))
}

// link gives a temporary file its name, if it has none yet.
func (f *File) link(temporary *os.File, name string) error {
	if !f.unnamed {
		return nil
	}
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(temporary.Fd())), f.directory, name, unix.AT_SYMLINK_FOLLOW)
}

// Replace gives the file the content that write produces. On an error the file stays as it was.
func (f *File) Replace(write func(io.Writer) error) error {
	temporary, name, err := f.createTemporary()
	if err != nil {
		return fmt.Errorf("write %s: %w", f.path, err)
	}
	if err = write(temporary); err == nil {
		err = temporary.Sync()
	}
	if err == nil {
		err = f.link(temporary, name)
	}
	if err = errors.Join(err, temporary.Close()); err == nil {
		err = unix.Renameat(f.directory, name, f.directory, f.name)
	}
	if err == nil {
		return nil
	}
	_ = unix.Unlinkat(f.directory, name, 0)
	if cause, ok := errors.AsType[*os.PathError](err); ok && cause.Path == f.path {
		err = cause.Err
	}
	return fmt.Errorf("write %s: %w", f.path, err)
}

// Close releases the file's directory.
func (f *File) Close() error { return unix.Close(f.directory) }

func (f *File) createTemporary() (*os.File, string, error) {
	mode := uint32(0o666)
	var old unix.Stat_t
	if unix.Fstatat(f.directory, f.name, &old, unix.AT_SYMLINK_NOFOLLOW) == nil && old.Mode&unix.S_IFMT == unix.S_IFREG {
		mode &= old.Mode | 0o600 // a file that was private stays so
	}
	name := fmt.Sprintf(".stackweave-%x", rand.Uint64())
	path, flags := name, unix.O_CREAT|unix.O_EXCL
	if f.unnamed {
		path, flags = ".", unix.O_TMPFILE
	}
	fd, err := unix.Openat(f.directory, path, flags|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, "", err
	}
	if uid, gid, ok := sudoCaller(); ok {
		// Some file systems have no owners. A recording is worth more than its owner.
		_ = unix.Fchown(fd, uid, gid)
	}
	return os.NewFile(uintptr(fd), f.path), name, nil
}

func sudoCaller() (uid, gid int, ok bool) {
	uid, err := strconv.Atoi(os.Getenv("SUDO_UID"))
	if err != nil || os.Geteuid() != 0 {
		return 0, 0, false
	}
	if gid, err = strconv.Atoi(os.Getenv("SUDO_GID")); err != nil {
		gid = -1
	}
	return uid, gid, true
}

// openDirectory resolves a path one element at a time, so that root follows no link that another user planted.
func openDirectory(from int, path string, linksLeft *int) (int, error) {
	start := "."
	if filepath.IsAbs(path) {
		start = "/"
	}
	directory, err := unix.Openat(from, start, unix.O_PATH|unix.O_CLOEXEC, 0)
	for element := range strings.SplitSeq(path, "/") {
		if err == nil && element != "" {
			parent := directory
			directory, err = openElement(parent, element, linksLeft)
			_ = unix.Close(parent)
		}
	}
	return directory, err
}

func openElement(parent int, name string, linksLeft *int) (int, error) {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		return fd, nil
	}
	defer func() { _ = unix.Close(fd) }()
	if err != nil {
		return -1, err
	}
	if caller, _, _ := sudoCaller(); os.Geteuid() == 0 && stat.Uid != 0 && int(stat.Uid) != caller {
		return -1, fmt.Errorf("%q is a symbolic link of user %d, which root does not follow: give the real path", name, stat.Uid)
	}
	if *linksLeft--; *linksLeft < 0 {
		return -1, unix.ELOOP
	}
	target := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(fd, "", target)
	if err != nil {
		return -1, err
	}
	return openDirectory(parent, string(target[:size]), linksLeft)
}
