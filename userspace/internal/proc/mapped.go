package proc

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// errReplaced is the cause of an error where the file at a mapping's path is no longer the one that was mapped.
var errReplaced = errors.New("replaced since it was mapped")

// OpenMapping opens the very file behind a mapping, even if it was deleted or replaced. Once the process has exited,
// or without the privilege that map_files needs, it tries the path: in root, which may be nil, and in our own root,
// as the kernel shows the paths of a chroot from there. A mapping whose Inode is zero is taken on trust.
func OpenMapping(pid int, m *Mapping, root *Root) (*os.File, error) {
	// cause is why the path itself first failed, which says more than a failure in /proc.
	var cause error
	try := func(open func(string) (*os.File, error), path string) *os.File {
		file, err := open(path)
		if err == nil && !isMapped(file, m) {
			_ = file.Close()
			file, err = nil, fmt.Errorf("open %s: %w", m.Path, errReplaced)
		}
		if path == m.Path && cause == nil {
			cause = err
		}
		return file
	}
	if tid, err := LiveThread(pid); err == nil {
		if file := try(OpenRegular, pathOf(tid, fmt.Sprintf("map_files/%x-%x", m.Start, m.End))); file != nil {
			return file, nil
		}
		if m.Deleted && m.Inode != 0 {
			if file := try(OpenRegular, pathOf(tid, "exe")); file != nil {
				return file, nil
			}
		}
	}
	if root != nil {
		if file := try(root.Open, m.Path); file != nil {
			return file, nil
		}
	}
	if root == nil || m.Inode != 0 {
		if file := try(OpenRegular, m.Path); file != nil {
			return file, nil
		}
	}
	return nil, cause
}

func isMapped(file *os.File, m *Mapping) bool {
	var stat unix.Stat_t
	if m.Inode == 0 || unix.Fstat(int(file.Fd()), &stat) == nil && stat.Dev == m.Device && stat.Ino == m.Inode {
		return true
	}
	// Some file systems give stat other numbers than they give maps. Mapping the file shows us the latter.
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_NONE, unix.MAP_PRIVATE)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(page) }()
	mappings, _ := ownMaps()
	own := Find(mappings, uint64(uintptr(unsafe.Pointer(&page[0]))))
	return own != nil && own.Device == m.Device && own.Inode == m.Inode
}

func ownMaps() ([]Mapping, error) { return readMapsFile("/proc/thread-self/maps", false) }
