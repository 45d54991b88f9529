package collector

import (
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const maxKernelNames = 1 << 14

var (
	elided = stack.NewMarker("elided")
	// nowhere is a frame in a file that was closed while its thread slept.
	nowhere = stack.NewMarker("unknown")
)

// namer turns frames into locations.
type namer struct {
	files       *files
	haskell     HaskellOptions
	kernel      *symbolize.Kernel
	kernelNames map[kernel.Frame]*stack.Location
	markers     map[stack.Reason]*stack.Location
	// The last file that was looked up.
	recentID kernel.FileID
	recent   *file
}

func newNamer(files *files, haskell HaskellOptions) *namer {
	return &namer{
		files: files, haskell: haskell, kernel: symbolize.NewKernel(),
		kernelNames: map[kernel.Frame]*stack.Location{}, markers: map[stack.Reason]*stack.Location{},
	}
}

func (n *namer) close() { n.kernel.Close() }

func (n *namer) file(frame kernel.Frame) *file {
	if n.recent == nil || frame.File() != n.recentID {
		n.recentID, n.recent = frame.File(), n.files.byID(frame.File())
	}
	return n.recent
}

// unnamed is the places of a harvest that have yet to be looked up, so that all of a file's are found at once.
type unnamed struct {
	now       time.Time
	offsets   map[*file][]uint64
	addresses map[*process][]uint64
}

// name returns the locations of each stack, leaf first, and notes which files are in use.
func (n *namer) name(all []counted) [][]*stack.Location {
	n.recent = nil
	wanted := unnamed{time.Now(), map[*file][]uint64{}, map[*process][]uint64{}}
	named := make([][]*stack.Location, len(all))
	for i := range all {
		const markers = 2
		frames := all[i].stack.frames
		named[i] = make([]*stack.Location, len(frames), len(frames)+markers)
		for j, frame := range frames {
			named[i][j] = n.location(frame, all[i].owner, &wanted)
		}
	}
	n.lookUp(&wanted)
	for i := range all {
		named[i] = n.finish(named[i], all[i].stack, all[i].owner.process)
	}
	if len(n.kernelNames) > maxKernelNames {
		clear(n.kernelNames)
	}
	return named
}

// location returns a frame's location, which may be blank until lookUp. For JIT code it is nil.
func (n *namer) location(frame kernel.Frame, owner *owner, wanted *unnamed) *stack.Location {
	switch {
	case frame == kernel.Elided:
		return elided
	case frame.Kind() == kernel.AtAddress:
		wanted.addresses[owner.process] = append(wanted.addresses[owner.process], frame.Address())
		return nil
	case frame.Kind() == kernel.InKernel:
		location := n.kernelNames[frame]
		if location == nil {
			location = n.kernel.Locate(frame.Address())
			n.kernelNames[frame] = location
		}
		return location
	}
	file := n.file(frame)
	if file == nil {
		return nowhere
	}
	file.lastSampled, file.lastUser = wanted.now, owner.PID
	location, blank := file.nameAt(frame.Offset())
	if blank {
		wanted.offsets[file] = append(wanted.offsets[file], uint64(frame.Offset()))
	}
	return location
}

func (n *namer) lookUp(wanted *unnamed) {
	held := n.files.tableBytes.Load()
	for file, offsets := range wanted.offsets {
		file.locate(offsets)
		n.noteGHCVersion(file)
		// One harvest can meet more files than the limit has room for.
		if content := file.content.Load(); content != nil && content.object != nil {
			if held += content.memory(); held > n.files.limit {
				content.object.Release()
				n.files.counters.update(func(s *Stats) { s.Evictions++ })
			}
		}
	}
	for process, addresses := range wanted.addresses {
		process.jit.locate(addresses)
	}
}

// finish adds to a stack's locations those of JIT code, Haskell's stitching, and the markers.
func (n *namer) finish(locations []*stack.Location, taken *takenStack, process *process) []*stack.Location {
	for i, location := range locations {
		if location == nil {
			locations[i] = process.jit.names[taken.frames[i].Address()]
		}
	}
	locations = n.stitch(locations, taken.frames)
	if taken.kernelDepth == kernel.MaxKernelFrames {
		locations = slices.Insert(locations, kernel.MaxKernelFrames, elided)
	}
	if reason := taken.incomplete; reason != "" {
		if n.markers[reason] == nil {
			n.markers[reason] = reason.Marker()
		}
		locations = append(locations, n.markers[reason])
	}
	return locations
}
