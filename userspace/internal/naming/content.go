package naming

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// A small file that was just built may soon be overwritten by the next build, so it is read whole.
const (
	maxCopiedSize = 256 << 10
	maxCopiedAge  = time.Hour
)

// content is an open file.
type content struct {
	// The first three are nil if it is not an ELF file.
	object      *object.File
	forRuntimes *runtimes.File
	bytes       *io.SectionReader
	textOffset  uint32
	buildID     string
	// found is what the quick runtimes have recognised, and described the one of those that the kernel is told of.
	found     []runtimes.Found
	described *source.RuntimeFile
	// descriptor is nil if the bytes are in memory.
	descriptor *os.File
	opened     source.FileKey

	// A mapping from loadedEnd on is not this file's code, but may be a part's: see partOf. A part is mapped from
	// its partOffset.
	loadedEnd, partOffset uint32
	// archive is a file that does not start as an ELF file, until it turns out to be a JIT compiler's.
	archive  *os.File
	isJIT    atomic.Bool
	hasParts bool
}

func jitContent() *content {
	c := new(content)
	c.isJIT.Store(true)
	return c
}

// openContent opens the very file that the kernel has met, or returns nil.
func (fs *Files) openContent(record *source.File, shared *sharedRoot) *content {
	if shared.root.Load() == nil {
		if root, err := proc.OpenRoot(record.PID); err == nil && !shared.root.CompareAndSwap(nil, root) {
			_ = root.Close()
		}
	}
	if record.Key.InMemory != 0 {
		return &content{}
	}
	options := fs.options.Symbols
	options.Open = shared.open
	if record.Opened != nil {
		return fs.readContent(record.Opened, record.Key, record.Key, record.Path, options)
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
			return jitContent()
		} else if err != nil {
			continue
		}
		if stated := keyOf(descriptor); !fs.isFile(descriptor, stated, record.Key) {
			_ = descriptor.Close()
		} else if content := fs.readContent(descriptor, stated, record.Key, record.Path, options); content != nil {
			return content
		}
	}
	return nil
}

func keyOf(descriptor *os.File) (key source.FileKey) {
	var stat unix.Stat_t
	if raw, err := descriptor.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &stat) })
	}
	return source.KeyOf(&stat)
}

// isFile reports whether a descriptor is of the file with a key. Where stat does not say what a walk sees, it asks.
func (fs *Files) isFile(descriptor *os.File, stated, wanted source.FileKey) bool {
	if stated == wanted {
		return true
	}
	key, err := fs.options.Mirror.KeyOfFile(descriptor)
	if err != nil {
		return stated.Inode == wanted.Inode && isSameVersion(stated, wanted)
	}
	return key == wanted
}

func isSameVersion(a, b source.FileKey) bool {
	return a.Size == b.Size && a.ModifiedSeconds == b.ModifiedSeconds && a.ModifiedNanoseconds == b.ModifiedNanoseconds
}

// readContent takes over a descriptor of the file with a key. It returns nil if that is malformed, or is no
// longer what stat said before.
func (fs *Files) readContent(descriptor *os.File, before, key source.FileKey, path string, options symbolize.Options) *content {
	if !object.HasMagic(descriptor, 0) {
		return &content{archive: descriptor, opened: before}
	}
	var file *object.File
	var err error
	opened := before
	// A key with an instance holds only while the file is open.
	if opened.Size <= maxCopiedSize && time.Since(time.Unix(opened.ModifiedSeconds, 0)) < maxCopiedAge && key.Instance == 0 {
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
	case !isSameVersion(opened, before):
		file.Close()
		return nil
	}
	content := fs.contentOf(file)
	content.descriptor, content.opened = descriptor, opened
	return content
}

func (fs *Files) contentOf(file *object.File) *content {
	c := &content{object: file, bytes: io.NewSectionReader(file.ELF.Reader, 0, file.ELF.Size), buildID: file.ELF.BuildID()}
	c.loadedEnd = uint32(min(file.LoadedEnd(), math.MaxUint32))
	code := slices.DeleteFunc(slices.Clone(file.ELF.Progs), func(p *elf.Prog) bool { return p.Type != elf.PT_LOAD || p.Flags&elf.PF_X == 0 })
	if len(code) > 0 {
		c.textOffset = uint32(code[0].Off)
	}
	c.forRuntimes = &runtimes.File{Path: file.Path, ELF: file.ELF, Tables: file.Tables}
	c.found = fs.options.Runtimes.Recognise(c.forRuntimes, false, nil)
	for _, found := range c.found {
		// An interpreter's frames matter more than the labels of the program that it is linked into.
		_, scripted := found.Build.(runtimes.Scripted)
		if build, ok := found.Build.(runtimes.Described); ok && (c.described == nil || scripted) {
			c.described = &source.RuntimeFile{Number: found.Number, Description: build.Description(), Segments: code}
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
	_ = c.archive.Close()
}
