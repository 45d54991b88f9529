// Package listing sets a profile's costs beside the lines of source that they belong to.
//
// The paths come from a profiled binary or a profile, so anybody may have chosen them. A server must not read by them.
package listing

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxFileBytes = 32 << 20
	maxPathParts = 64
)

// Finder says where source may be read from. The zero value finds nothing.
type Finder struct {
	// Dirs are trees that the user vouches for. No link leads out of one.
	Dirs []string
	// Anywhere also allows the path as the profile states it, if everybody may read that file.
	Anywhere bool
}

type file struct {
	path     string
	text     []byte
	modified time.Time
}

var errNotFound = errors.New("not found")

// find reads the file that a profile calls name, and that defines a function.
func (f Finder) find(name, function string) (file, error) {
	stated, err := filepath.Abs(name)
	if err != nil {
		return file{}, err
	}
	resolved, missing := filepath.EvalSymlinks(stated)
	for _, dir := range f.Dirs {
		if within, ok := relative(dir, resolved); missing == nil && ok {
			return readIn(dir, within)
		}
	}
	// A tree that was built elsewhere: the longest end of the path wins. The end of a path proves little, so the file
	// must also have the function's name. A file that is where the profile says is not looked for elsewhere.
	if missing != nil {
		parts := strings.Split(stated[1:], "/")
		for parts = parts[max(0, len(parts)-maxPathParts):]; len(parts) > 0; parts = parts[1:] {
			for _, dir := range f.Dirs {
				if found, err := readIn(dir, filepath.Join(parts...)); err == nil && bytes.Contains(found.text, ownName(function)) {
					return found, nil
				}
			}
		}
	}
	if missing != nil || !f.Anywhere {
		return file{}, errNotFound
	}
	handle, err := os.OpenFile(resolved, unix.O_PATH, 0)
	if err != nil {
		return file{}, cause(err)
	}
	return read(handle, stated, true)
}

// relative returns a resolved path from a directory, if it lies below it.
func relative(dir, path string) (string, bool) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		path, err = filepath.Rel(dir, path)
	}
	return path, err == nil && filepath.IsLocal(path)
}

var (
	// Arguments of templates and generics, and what compilers add to the name of a closure or of a copy.
	decoration = regexp.MustCompile(`<.*>|\[.*\]|\{.*\}|\.(func|gowrap|deferwrap)\d.*|\.(isra|constprop|part|cold|llvm|lto_priv)\b.*|\$[a-z]`)
	identifier = regexp.MustCompile(`[\pL_][\pL\pN_]*`)
)

// ownName returns the word of a function's name that its source is sure to have.
func ownName(function string) []byte {
	words := identifier.FindAllString(decoration.ReplaceAllString(function, ""), -1)
	if len(words) == 0 {
		return []byte(function)
	}
	return []byte(words[len(words)-1])
}

func readIn(dir, name string) (file, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return file{}, cause(err)
	}
	defer func() { _ = root.Close() }()
	handle, err := root.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return file{}, cause(err)
	}
	return read(handle, filepath.Join(dir, name), false)
}

// read takes a handle that was opened with O_PATH, and closes it. The file itself is opened only once it is known to
// be plain, since opening a device or a pipe can block or act.
func read(handle *os.File, path string, onlyPublic bool) (file, error) {
	defer func() { _ = handle.Close() }()
	info, err := handle.Stat()
	if err != nil {
		return file{}, cause(err)
	}
	var system unix.Statfs_t
	switch err := unix.Fstatfs(int(handle.Fd()), &system); {
	case err != nil:
		return file{}, err
	case !info.Mode().IsRegular() || isKernelState(system.Type):
		return file{}, errors.New("not a regular file")
	case onlyPublic && info.Mode()&0o004 == 0:
		return file{}, errors.New("a private file")
	case info.Size() > maxFileBytes:
		return file{}, fmt.Errorf("larger than %d MiB", maxFileBytes>>20)
	}
	content, err := os.Open("/proc/self/fd/" + strconv.Itoa(int(handle.Fd())))
	if err != nil {
		return file{}, cause(err)
	}
	defer func() { _ = content.Close() }()
	text, err := io.ReadAll(io.LimitReader(content, info.Size()))
	if err == nil && bytes.IndexByte(text, 0) >= 0 {
		err = errors.New("not UTF-8 text")
	}
	return file{path, bytes.TrimPrefix(text, []byte("\ufeff")), info.ModTime()}, cause(err)
}

// isKernelState reports whether a file system's files only pass for regular.
func isKernelState(magic int64) bool {
	switch magic {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC,
		unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.BPF_FS_MAGIC, unix.EFIVARFS_MAGIC:
		return true
	}
	return false
}

// cause leaves out the path, which the caller has.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
