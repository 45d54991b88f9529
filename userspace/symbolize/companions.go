package symbolize

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	systemDebugDir = "/usr/lib/debug"
	// These bound what is read whole: all the files that one debug link leads to, and a .dwo file.
	maxChecksummed = 4 << 30
	maxSplitSize   = 256 << 20
)

// companions finds and holds the other files that describe a binary. It has a lock of its own, because
// Options.FunctionAt may ask for the debug file during a look-up.
type companions struct {
	binary        *elffile.File
	path, buildID string
	options       Options
	// insist asks the servers even for a file that they lacked a moment ago.
	insist bool

	mu                        sync.Mutex
	debug, alternate, archive companion
	closed                    bool
}

// companion is one file that is searched for once, and then perhaps downloaded.
type companion struct {
	searched bool
	file     *opened
	download *download
}

type opened struct {
	*elffile.File
	descriptor *os.File
	path       string
}

func (o *opened) elf() *elffile.File {
	if o == nil {
		return nil
	}
	return o.File
}

func (o *opened) close() {
	if o != nil {
		_ = o.descriptor.Close()
	}
}

// Downloading reports whether a debug file is on its way, so that a later look-up may give a better answer.
func (f *File) Downloading() bool {
	c := &f.companions
	c.alternateFile(false)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.debug.download != nil || c.alternate.download != nil
}

// DebugFile returns the separate debug file, or nil. It starts a download if need be, and does not wait for it.
// The file stays open, so an early call secures it while Options.Open can still reach it.
func (f *File) DebugFile() *io.SectionReader {
	f.companions.alternateFile(false)
	if file := f.companions.debugFile(false); file != nil {
		return io.NewSectionReader(file.Reader, 0, file.Size)
	}
	return nil
}

func (c *companions) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, held := range []*companion{&c.debug, &c.alternate, &c.archive} {
		held.file.close()
		*held = companion{}
	}
}

// obtain searches for a companion the first time, and after that looks whether its download has ended.
func (c *companions) obtain(held *companion, buildID string, wait bool, search func() *opened) *opened {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !held.searched && !c.closed {
		held.searched = true
		if held.file = search(); held.file == nil {
			held.download = c.options.Debuginfod.start(buildID, c.insist)
		}
	}
	if pending := held.download; pending != nil && wait {
		c.mu.Unlock()
		c.options.Debuginfod.wait(pending)
		c.mu.Lock()
	}
	if held.download != nil && held.download.ended() {
		held.file, held.download = openELF(proc.OpenRegular, held.download.path, hasBuildID(buildID)), nil
	}
	return held.file
}

func (c *companions) debugFile(wait bool) *elffile.File {
	if hasDWARF(c.binary) && c.binary.SectionByType(elf.SHT_SYMTAB) != nil {
		return nil
	}
	return c.obtain(&c.debug, c.buildID, wait, func() *opened {
		if c.options.DebugFile != nil {
			return given(c.options.DebugFile())
		}
		if found := c.search(c.buildIDPaths(c.buildID), c.isDebugFile); found != nil {
			return found
		}
		if name, proof := link(smallSection(c.binary, ".gnu_debuglink")); name != "" && len(proof) >= 4 {
			if found := c.searchDebugLink(path.Base(name), binary.LittleEndian.Uint32(proof[len(proof)-4:])); found != nil {
				return found
			}
			return c.search(c.chosenPaths(), c.isDebugFile)
		}
		return c.search(append(c.chosenPaths(), c.linkPaths(path.Base(c.path)+".debug")...), c.isDebugFile)
	}).elf()
}

func given(bytes *io.SectionReader) *opened {
	if bytes != nil {
		if file, err := elffile.Open(bytes, bytes.Size()); err == nil {
			return &opened{File: file}
		}
	}
	return nil
}

func (c *companions) isDebugFile(file *elffile.File) bool {
	return c.buildID != "" && file.BuildID() == c.buildID && hasNames(file)
}

// chosenPaths lists the binary's namesakes in the directories that the user gave.
func (c *companions) chosenPaths() (paths []string) {
	for _, root := range c.options.DebugDirs {
		namesake := path.Join(root, path.Base(c.path))
		paths = append(paths, namesake+".debug", namesake)
	}
	return paths
}

func (c *companions) linkPaths(name string) []string {
	directory := path.Dir(c.path)
	paths := []string{path.Join(directory, name), path.Join(directory, ".debug", name)}
	for _, root := range c.debugDirs() {
		paths = append(paths, path.Join(root, directory, name), path.Join(root, name))
	}
	return paths
}

func (c *companions) searchDebugLink(name string, checksum uint32) *opened {
	allowance := int64(maxChecksummed)
	return c.search(c.linkPaths(name), func(file *elffile.File) bool {
		if id := file.BuildID(); !hasNames(file) || file.Size > allowance || id != "" && c.buildID != "" && id != c.buildID {
			return false
		}
		allowance -= file.Size
		sum := crc32.NewIEEE()
		_, err := io.Copy(sum, io.NewSectionReader(file.Reader, 0, file.Size))
		return err == nil && sum.Sum32() == checksum
	})
}

func (c *companions) alternateFile(wait bool) *elffile.File {
	owner := c.debugFile(wait)
	if !hasDWARF(owner) {
		owner = c.binary
	}
	name, id := alternateLink(owner)
	if name == "" || id == "" {
		return nil
	}
	return c.obtain(&c.alternate, id, wait, func() *opened {
		paths := []string{name}
		if !path.IsAbs(name) {
			paths[0] = path.Join(path.Dir(c.path), name)
			if c.debug.file != nil {
				paths = append(paths, path.Join(path.Dir(c.debug.file.path), name))
			}
		}
		for _, root := range c.debugDirs() {
			if _, below, found := strings.Cut(name, ".dwz/"); found {
				paths = append(paths, path.Join(root, ".dwz", below))
			}
			paths = append(paths, path.Join(root, path.Base(name)))
		}
		return c.search(append(paths, c.buildIDPaths(id)...), func(file *elffile.File) bool {
			name, checksum := supplementLink(file)
			return file.BuildID() == id || name == "" && checksum == id
		})
	}).elf()
}

func (c *companions) archiveFile() *elffile.File {
	return c.obtain(&c.archive, "", false, func() *opened {
		paths := []string{c.path + ".dwp"}
		for _, root := range c.debugDirs() {
			paths = append(paths, path.Join(root, c.path+".dwp"), path.Join(root, path.Base(c.path)+".dwp"))
		}
		return c.search(paths, hasSplitDWARF)
	}).elf()
}

// splitFile reads a .dwo file whole: a binary may have thousands, too many to keep open.
func (c *companions) splitFile(directory, name string) *elffile.File {
	found := c.search(c.splitPaths(directory, name), func(file *elffile.File) bool { return hasSplitDWARF(file) && file.Size <= maxSplitSize })
	if found == nil {
		return nil
	}
	defer found.close()
	image, _ := found.Bytes(0, uint64(found.Size))
	file, _ := elffile.Open(bytes.NewReader(image), int64(len(image)))
	return file
}

// splitPaths lists where the compiler wrote a .dwo file, and where it would be had it moved with the binary.
func (c *companions) splitPaths(directory, name string) []string {
	paths := []string{name}
	if !path.IsAbs(name) {
		paths = []string{path.Join(directory, name), path.Join(path.Dir(c.path), name)}
	}
	for _, root := range append([]string{path.Dir(c.path)}, c.options.DebugDirs...) {
		paths = append(paths, path.Join(root, path.Base(name)))
	}
	return slices.Compact(paths)
}

func (c *companions) debugDirs() []string {
	return append(slices.Clip(c.options.DebugDirs), systemDebugDir)
}

func (c *companions) buildIDPaths(id string) (paths []string) {
	if !isBuildID(id) {
		return nil
	}
	for _, root := range c.debugDirs() {
		paths = append(paths, path.Join(root, ".build-id", id[:2], id[2:]+".debug"))
	}
	return paths
}

// search returns the first acceptable file, in the process's root and then in ours.
func (c *companions) search(paths []string, accept func(*elffile.File) bool) *opened {
	if c.options.DebugFile != nil {
		return nil
	}
	for _, open := range []func(string) (*os.File, error){c.options.Open, proc.OpenRegular} {
		for i := 0; open != nil && i < len(paths); i++ {
			if found := openELF(open, paths[i], accept); found != nil {
				return found
			}
		}
	}
	return nil
}

func openELF(open func(string) (*os.File, error), name string, accept func(*elffile.File) bool) *opened {
	descriptor, err := open(name)
	if err != nil {
		return nil
	}
	if info, err := descriptor.Stat(); err == nil {
		if file, err := elffile.Open(descriptor, info.Size()); err == nil && accept(file) {
			return &opened{file, descriptor, name}
		}
	}
	_ = descriptor.Close()
	return nil
}
