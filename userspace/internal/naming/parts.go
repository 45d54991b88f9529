package naming

import (
	"errors"
	"io"
	"os"

	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// partOf returns the file that stands for a mapping which is not the code of an ELF file that starts its own file:
// a member of an archive, or an image that the process has unpacked. It returns nil for a JIT compiler's code.
// It is called when a walk comes to the mapping, since until then a packer may still be at work.
func (fs *Files) partOf(whole *File, offset uint32, pid int, address uint64) *File {
	key, holder := source.PartKey(whole.key, offset), whole.content.Load()
	fs.mutex.Lock()
	part := fs.keys[key]
	fs.mutex.Unlock()
	if part != nil || holder.isJIT.Load() {
		return part
	}
	whole.mutex.Lock()
	root := whole.root
	whole.mutex.Unlock()
	found, err := fs.openPart(holder, whole.path, offset, root, pid, address)
	switch {
	case err == nil:
		holder.hasParts = true
		return fs.add(key, found.object.Path, found, root)
	case !errors.Is(err, object.ErrNotEmbedded):
		return nil // Another process may still be there to be read.
	case holder.object != nil || holder.hasParts:
		return fs.add(key, whole.path, jitContent(), nil)
	}
	holder.isJIT.Store(true)
	_ = holder.archive.Close()
	whole.mutex.Lock()
	defer whole.mutex.Unlock()
	fs.publish(whole)
	return nil
}

var errProcessGone = errors.New("the process no longer has the code")

func (fs *Files) openPart(holder *content, path string, offset uint32, root *sharedRoot, pid int, address uint64) (*content, error) {
	options := fs.options.Symbols
	options.Open = root.open
	if archive, size := holder.whole(); archive != nil {
		if member, within, err := object.OpenMember(archive, size, uint64(offset), path, options); err == nil {
			part := fs.contentOf(member)
			if part.partOffset, part.descriptor = uint32(within), member.Descriptor(); part.descriptor != nil {
				part.opened = keyOf(part.descriptor)
			}
			return part, nil
		}
	}
	unpacked, program, err := object.FindUnpackedIn(pid, address)
	if err != nil && !errors.Is(err, os.ErrPermission) {
		return nil, errProcessGone
	}
	if unpacked == nil || unpacked.Size > uint64(max(0, fs.options.Limit/2-fs.unpackedBytes())) {
		return nil, object.ErrNotEmbedded
	}
	image, err := unpacked.Open(program, options)
	if err != nil {
		return nil, object.ErrNotEmbedded
	}
	part := fs.contentOf(image)
	part.partOffset = uint32(unpacked.Offset)
	return part, nil
}

// whole returns all the bytes of the file, or nil if it is only a place in memory.
func (c *content) whole() (io.ReaderAt, int64) {
	switch {
	case c.object != nil:
		return c.object.ELF.Reader, c.object.ELF.Size
	case c.archive != nil:
		return c.archive, int64(c.opened.Size)
	}
	return nil, 0
}

// unpackedBytes is the memory that the parts take which have no file to be read from again.
func (fs *Files) unpackedBytes() (total int64) {
	for _, f := range fs.all() {
		if c := f.content.Load(); f.key.Part != 0 && c.object != nil && c.descriptor == nil {
			total += c.bytes.Size()
		}
	}
	return total
}
