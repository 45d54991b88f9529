package collector

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// A small file that was just built may soon be overwritten by the next build, so it is read whole.
const (
	maxCopiedSize = 256 << 10
	maxCopiedAge  = time.Hour
)

// content is an open file.
type content struct {
	// object and bytes are nil if it is not an ELF file.
	object     *object.File
	bytes      *io.SectionReader
	textOffset uint32
	buildID    string
	// descriptor is nil if the bytes are in memory.
	descriptor *os.File
	opened     kernel.FileKey
}

// openContent opens the very file that the kernel has met, or returns nil.
func openContent(record *kernel.File, shared *sharedRoot, options symbolize.Options) *content {
	if shared.root.Load() == nil {
		if root, err := proc.OpenRoot(record.PID); err == nil && !shared.root.CompareAndSwap(nil, root) {
			_ = root.Close()
		}
	}
	options.Open = func(path string) (*os.File, error) {
		if root := shared.root.Load(); root != nil {
			return root.Open(path)
		}
		return nil, os.ErrNotExist
	}
	link := fmt.Sprintf("/proc/%d/map_files/%x-%x", record.TID, record.Start, record.End)
	for _, way := range []struct {
		open func(string) (*os.File, error)
		path string
	}{
		{proc.OpenRegular, link}, {proc.OpenRegular, fmt.Sprintf("/proc/%d/exe", record.TID)},
		{options.Open, record.Path}, {proc.OpenRegular, record.MountPath}, {proc.OpenRegular, record.Path},
	} {
		descriptor, err := way.open(way.path)
		if way.path == link && errors.Is(err, proc.ErrNotRegular) {
			return &content{}
		} else if err != nil {
			continue
		}
		if content := readContent(descriptor, record.Key, record.Path, options); content != nil {
			return content
		}
	}
	return nil
}

func keyOf(descriptor *os.File) (key kernel.FileKey) {
	var stat unix.Stat_t
	if raw, err := descriptor.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &stat) })
	}
	return kernel.KeyOf(&stat)
}

// isSameInode leaves the device out, and on an overlay the number too: there stat does not say what the kernel sees.
func isSameInode(descriptor *os.File, opened, wanted kernel.FileKey) bool {
	var system unix.Statfs_t
	return opened.Inode == wanted.Inode ||
		isSameVersion(opened, wanted) && unix.Fstatfs(int(descriptor.Fd()), &system) == nil && system.Type == unix.OVERLAYFS_SUPER_MAGIC
}

func isSameVersion(a, b kernel.FileKey) bool {
	return a.Size == b.Size && a.ModifiedSeconds == b.ModifiedSeconds && a.ModifiedNanoseconds == b.ModifiedNanoseconds
}

// readContent takes over a descriptor. It returns nil if that is not the wanted file, or is malformed.
func readContent(descriptor *os.File, wanted kernel.FileKey, path string, options symbolize.Options) *content {
	opened := keyOf(descriptor)
	if !isSameInode(descriptor, opened, wanted) {
		_ = descriptor.Close()
		return nil
	}
	var file *object.File
	var err error
	if opened.Size <= maxCopiedSize && time.Since(time.Unix(opened.ModifiedSeconds, 0)) < maxCopiedAge {
		image := make([]byte, opened.Size)
		if _, err = descriptor.ReadAt(image, 0); err == nil {
			file, err = object.OpenImage(image, path, options)
		}
		opened = keyOf(descriptor)
		_ = descriptor.Close()
		descriptor = nil
	} else {
		file, err = object.Open(descriptor, path, options)
	}
	switch {
	case errors.Is(err, elffile.ErrNotELF):
		return &content{}
	case err != nil:
		return nil
	case !isSameVersion(opened, wanted):
		file.Close()
		return nil
	}
	content := contentOf(file)
	content.descriptor, content.opened = descriptor, opened
	return content
}

func contentOf(file *object.File) *content {
	c := &content{object: file, bytes: io.NewSectionReader(file.ELF.Reader, 0, file.ELF.Size), buildID: file.ELF.BuildID()}
	for _, segment := range file.ELF.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 {
			c.textOffset = uint32(segment.Off)
			break
		}
	}
	return c
}

// isIntact reports whether the file still holds the code that was sampled, and was not overwritten in place.
func (c *content) isIntact() bool {
	if c.descriptor == nil {
		return true
	}
	now := keyOf(c.descriptor)
	return isSameVersion(now, c.opened) || now.Size == c.opened.Size && c.buildID != "" && c.buildID == c.object.ELF.BuildID()
}

func (c *content) memory() int64 {
	if c.object == nil {
		return 0
	}
	bytes := int64(c.object.Symbols.Memory())
	if c.descriptor == nil {
		bytes += c.bytes.Size()
	}
	return bytes
}

func (c *content) close() {
	if c.object != nil {
		c.object.Close()
	}
}
