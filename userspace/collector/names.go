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

// name returns the locations of each stack, leaf first.
func (n *namer) name(all []counted) [][]*stack.Location {
	n.recent = nil
	n.lookUp(all)
	named := make([][]*stack.Location, len(all))
	shared := map[*takenStack][]*stack.Location{}
	for i := range all {
		taken := all[i].stack
		if shared[taken] == nil {
			shared[taken] = n.locations(taken, all[i].owner.process)
		}
		named[i] = shared[taken]
	}
	if len(n.kernelNames) > maxKernelNames {
		clear(n.kernelNames)
	}
	return named
}

// lookUp finds the names that are not known yet, all of a file's at once, and notes which files are in use.
func (n *namer) lookUp(all []counted) {
	now := time.Now()
	offsets, addresses := map[*file][]uint64{}, map[*process][]uint64{}
	for i := range all {
		owner := all[i].owner
		for _, frame := range all[i].stack.frames {
			switch frame.Kind() {
			case kernel.InKernel:
			case kernel.AtAddress:
				addresses[owner.process] = append(addresses[owner.process], frame.Address())
			default:
				file := n.file(frame)
				if file != nil && file.markUsed(now, owner.PID, frame.Offset()) {
					offsets[file] = append(offsets[file], uint64(frame.Offset()))
				}
			}
		}
	}
	held := n.files.tableBytes.Load()
	for file, offsets := range offsets {
		file.locate(offsets)
		// One harvest can meet more files than the limit has room for.
		if content := file.content.Load(); content != nil && content.object != nil {
			if held += content.memory(); held > n.files.limit {
				content.object.Release()
				n.files.counters.update(func(s *Stats) { s.Evictions++ })
			}
		}
	}
	for process, addresses := range addresses {
		process.jit.locate(addresses)
	}
}

func (n *namer) locations(taken *takenStack, process *process) []*stack.Location {
	locations := make([]*stack.Location, 0, len(taken.frames)+2)
	for _, frame := range taken.frames {
		locations = append(locations, n.location(frame, process))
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

func (n *namer) location(frame kernel.Frame, process *process) *stack.Location {
	switch {
	case frame == kernel.Elided:
		return elided
	case frame.Kind() == kernel.AtAddress:
		return process.jit.names[frame.Address()]
	case frame.Kind() == kernel.InKernel:
		if n.kernelNames[frame] == nil {
			n.kernelNames[frame] = n.kernel.Locate(frame.Address())
		}
		return n.kernelNames[frame]
	}
	if file := n.file(frame); file != nil {
		return file.names[frame.Offset()]
	}
	return nowhere
}
