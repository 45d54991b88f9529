package collector

import (
	"unsafe"

	"github.com/stackweave/stackweave/userspace/stack"
)

// nameAt returns the location at an offset. A new one is blank, and is reported so once, until locate fills it in.
func (f *file) nameAt(offset uint32) (location *stack.Location, blank bool) {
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

func (f *file) locate(offsets []uint64) {
	var locations []*stack.Location
	content := f.await()
	if content != nil && content.object != nil {
		f.provisional = f.provisional || content.object.Symbols.Downloading()
		locations, f.runtime = content.object.Symbols.LocateAll(offsets), content.object.HaskellRuntime()
	}
	if locations == nil || !content.isIntact() {
		locations = f.unnamed(offsets)
	}
	for i, location := range locations {
		*f.names[uint32(offsets[i])] = *location
		f.nameBytes += sizeOf(location)
	}
}

func (f *file) unnamed(offsets []uint64) []*stack.Location {
	object := &stack.Object{Path: f.path, Limit: f.key.Size}
	locations := make([]*stack.Location, len(offsets))
	for i, offset := range offsets {
		locations[i] = &stack.Location{Object: object, Address: offset}
	}
	return locations
}

func (f *file) ageNames() {
	if f.names != nil {
		f.olderNames, f.olderBytes, f.names, f.nameBytes = f.names, f.nameBytes, map[uint32]*stack.Location{}, 0
	}
}

func (f *file) forgetNames() {
	f.olderNames, f.olderBytes, f.names, f.nameBytes, f.provisional = nil, 0, nil, 0, false
}

func sizeOf(location *stack.Location) int64 {
	const mapEntry = 24
	size := mapEntry + int(unsafe.Sizeof(*location))
	for _, line := range location.Lines {
		size += int(unsafe.Sizeof(line)) + len(line.Function) + len(line.SystemName)
	}
	return int64(size)
}
