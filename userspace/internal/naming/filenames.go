package naming

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// nameAt returns the location at an offset. A new one is blank, and is reported so once, until locate fills it in.
func (f *File) nameAt(offset uint32) (location *stack.Location, blank bool) {
	if location = f.names[offset]; location != nil {
		return location, false
	}
	if f.names == nil {
		f.names = map[uint32]*stack.Location{}
	}
	if location = f.olderNames[offset]; location != nil {
		f.nameBytes, f.olderBytes = f.nameBytes+sizeOf(location), f.olderBytes-sizeOf(location)
	} else {
		location, blank = new(stack.Location), true
	}
	f.names[offset] = location
	return location, blank
}

// locate fills in the blank locations of each file.
func (fs *Files) locate(wanted map[*File][]uint64) {
	var group sync.WaitGroup
	defer group.Wait()
	held := fs.tableBytes.Load() + fs.codeBytes
	for f, offsets := range wanted {
		if fs.options.Parallel {
			group.Go(func() { fs.locateIn(f, offsets) })
			continue
		}
		fs.locateIn(f, offsets)
		// One harvest can meet more files than the limit has room for.
		if content := f.content.Load(); content != nil && content.object != nil {
			if held += content.memory(); held > fs.options.Limit {
				content.object.Release()
				fs.evictions.Add(1)
			}
		}
	}
}

func (fs *Files) locateIn(f *File, offsets []uint64) {
	var locations []*stack.Location
	content := f.await()
	if content != nil && content.object != nil {
		f.provisional = f.provisional || content.object.Symbols.Downloading()
		locations = fs.lookUp(f, content, offsets)
	}
	if f.isIntact = locations != nil && content.isIntact(); !f.isIntact {
		locations = f.unnamed(offsets)
	} else if fs.options.Excerpts != nil {
		fs.earnExcerpt(f, content)
	}
	for i, location := range locations {
		*f.names[uint32(offsets[i])] = *location
		f.nameBytes += sizeOf(location)
	}
}

// lookUp may reorder the offsets. The locations are in their new order.
func (fs *Files) lookUp(f *File, c *content, offsets []uint64) (locations []*stack.Location) {
	if log := fs.logOf(f, c); log != nil {
		return log.LocateAll(c.object.Symbols, offsets, c.isIntact)
	}
	if !fs.options.KeepDWARF {
		return c.object.Symbols.LocateAll(offsets)
	}
	slices.Sort(offsets)
	for _, offset := range offsets {
		locations = append(locations, c.object.Symbols.Locate(offset))
	}
	return locations
}

// rename lets a runtime name a frame of its own kind that has no name.
func (f *File) rename(frame source.Frame, location *stack.Location, runtime *runtimes.Runtime) *stack.Location {
	if runtime.Rename == nil || len(location.Lines) > 0 {
		return location
	}
	location = f.names[frame.Offset()]
	var file *runtimes.File
	if f.isIntact {
		file = f.content.Load().forRuntimes
	}
	renamed := runtime.Rename(frame, location, file)
	if renamed != location {
		f.names[frame.Offset()] = renamed
	}
	return renamed
}

func (f *File) unnamed(offsets []uint64) []*stack.Location {
	object := &stack.Object{Path: f.path, Limit: f.key.Size}
	locations := make([]*stack.Location, len(offsets))
	for i, offset := range offsets {
		locations[i] = &stack.Location{Object: object, Address: offset}
	}
	return locations
}

func (f *File) ageNames() {
	if f.names != nil {
		f.olderNames, f.olderBytes, f.names, f.nameBytes = f.names, f.nameBytes, map[uint32]*stack.Location{}, 0
	}
}

func (f *File) forgetNames() {
	f.olderNames, f.olderBytes, f.names, f.nameBytes, f.provisional, f.log = nil, 0, nil, 0, false, nil
}

// memory estimates the bytes of the names and symbols of a file that is open.
func (f *File) memory() int64 {
	return f.nameBytes + f.olderBytes + f.log.Memory() + f.content.Load().memory()
}

func sizeOf(location *stack.Location) int64 {
	const mapEntry = 24
	size := mapEntry + int(unsafe.Sizeof(*location))
	for _, line := range location.Lines {
		size += int(unsafe.Sizeof(line)) + len(line.Function) + len(line.SystemName)
	}
	return int64(size)
}
