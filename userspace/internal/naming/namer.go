package naming

import (
	"math/bits"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const maxKernelNames = 1 << 14

var (
	// Elided stands for the middle of a deep stack.
	Elided = stack.NewMarker("elided")
	// nowhere is a frame in a file that was closed while its thread slept, or of a kind that no runtime claims.
	nowhere = stack.NewMarker("unknown")
)

// Stack is a walked stack before it has names.
type Stack struct {
	// Frames holds the leaf first, and begins with KernelDepth frames in the kernel. The offset of a frame that is
	// InScript is an index into Scripts, since those are named while their process lives.
	Frames      []source.Frame
	Scripts     []*stack.Location
	KernelDepth int
	Incomplete  stack.Reason
}

// AppendScript adds a script frame of a runtime. It leaves out one with no location.
func (s *Stack) AppendScript(frames []source.Frame, runtime int, location *stack.Location) []source.Frame {
	if location == nil {
		return frames
	}
	s.Scripts = append(s.Scripts, location)
	return append(frames, source.NamedScriptFrame(runtime, len(s.Scripts)-1))
}

// Request is a stack of a process, and how many samples have it.
type Request struct {
	*Stack
	Process *Process
	Hits    int64
	// MayDefer says that nothing needs the names of its native frames yet.
	MayDefer bool
}

// Namer turns frames into locations. It must not be used by two goroutines at once, nor while files are trimmed.
type Namer struct {
	files       *Files
	options     runtimes.Options
	kernel      *symbolize.Kernel
	kernelNames map[source.Frame]*stack.Location
	markers     map[stack.Reason]*stack.Location
	// claimants has a runtime's number for each kind of frame, or -1.
	claimants [source.FrameKinds]int
	notes     notes
	stitched  runtimes.Stack

	// The last file that was looked up.
	recentID source.FileID
	recent   *File
}

// NewNamer returns a namer, which must be closed.
func NewNamer(files *Files, options runtimes.Options) *Namer {
	n := &Namer{
		files: files, options: options, kernel: symbolize.NewKernel(),
		kernelNames: map[source.Frame]*stack.Location{}, markers: map[stack.Reason]*stack.Location{},
	}
	for kind := range n.claimants {
		n.claimants[kind] = files.options.Runtimes.Claimant(source.FrameKind(kind))
	}
	return n
}

// Close leaves the locations valid.
func (n *Namer) Close() { n.kernel.Close() }

func (n *Namer) file(frame source.Frame) *File {
	if n.recent == nil || frame.File() != n.recentID {
		n.recentID, n.recent = frame.File(), n.files.ByID(frame.File())
	}
	return n.recent
}

// unnamed is the frames of one call that have yet to be looked up, so that all of a file's are found at once.
type unnamed struct {
	now       time.Time
	offsets   map[*File][]uint64
	addresses map[*Process][]uint64
	// byFrame has those that are deferred.
	byFrame map[source.Frame]*stack.Location
}

// Name returns each stack as profiles show it, leaf first.
func (n *Namer) Name(requests []Request) [][]*stack.Location {
	named := n.Locate(requests)
	for i, request := range requests {
		locations := named[i]
		if entries := n.Stitch(request, locations); entries != nil {
			locations = runtimes.AppendLocations(locations[:0], entries)
		}
		named[i] = n.mark(locations, request.Stack)
	}
	return named
}

// Locate returns a location for each frame of each stack, and notes which files are in use.
func (n *Namer) Locate(requests []Request) [][]*stack.Location {
	n.recent = nil
	wanted := unnamed{time.Now(), map[*File][]uint64{}, map[*Process][]uint64{}, map[source.Frame]*stack.Location{}}
	named := make([][]*stack.Location, len(requests))
	for i, request := range requests {
		const markers = 2
		named[i] = make([]*stack.Location, len(request.Frames), len(request.Frames)+markers)
		for j, frame := range request.Frames {
			named[i][j] = n.location(frame, request, &wanted)
		}
	}
	n.lookUp(&wanted)
	for i, request := range requests {
		for j, location := range named[i] {
			if location == nil {
				named[i][j] = request.Process.names[request.Frames[j].Address()]
			}
		}
	}
	if len(n.kernelNames) > maxKernelNames {
		clear(n.kernelNames)
	}
	return named
}

// location returns a frame's location, which may be blank until lookUp. For code that no file backs it is nil.
func (n *Namer) location(frame source.Frame, request Request, wanted *unnamed) *stack.Location {
	switch kind := frame.Kind(); {
	case frame == source.Elided:
		return Elided
	case kind == source.InFile:
	case kind == source.InScript:
		return request.Scripts[frame.Offset()]
	case kind == source.AtAddress:
		wanted.addresses[request.Process] = append(wanted.addresses[request.Process], frame.Address())
		return nil
	case kind == source.InKernel:
		location := n.kernelNames[frame]
		if location == nil {
			location = n.kernel.Locate(frame.Address())
			n.kernelNames[frame] = location
		}
		return location
	case n.claimants[kind] < 0:
		n.notes.unclaimed++
		return nowhere
	}
	file := n.file(frame)
	if file == nil {
		return nowhere
	}
	if file.lastSampled != wanted.now {
		n.files.checkExcerpt(file)
	}
	file.lastSampled, file.lastUser = wanted.now, request.Process.PID
	if request.MayDefer && file.deferral.segments != nil && frame.Kind() == source.InFile {
		return wanted.deferred(file, frame)
	}
	location, blank := file.nameAt(frame.Offset())
	if blank {
		wanted.offsets[file] = append(wanted.offsets[file], uint64(frame.Offset()))
	}
	return location
}

func (n *Namer) lookUp(wanted *unnamed) {
	n.files.locate(wanted.offsets)
	for process, addresses := range wanted.addresses {
		process.locate(addresses)
	}
}

// Stitch lets the runtimes that a stack has to do with edit it. It returns nil if there is none. The result is valid
// until the next call.
func (n *Namer) Stitch(request Request, locations []*stack.Location) []runtimes.Entry {
	var concerned uint
	var unread *runtimes.Unread
	for _, frame := range request.Frames {
		switch kind := frame.Kind(); {
		case kind == source.InScript:
			concerned |= 1 << frame.Runtime()
		case n.claimants[kind] >= 0:
			concerned |= 1 << n.claimants[kind]
		case kind == source.InFile:
			if file := n.file(frame); file != nil {
				n.files.Recognise(file)
				if concerned |= file.builds; file.unread != nil {
					unread = file.unread
				}
			}
		}
	}
	n.notes.add(request, locations, unread)
	if concerned == 0 {
		return nil
	}
	list, s := n.files.options.Runtimes, &n.stitched
	s.Entries = s.Entries[:0]
	for i, frame := range request.Frames {
		s.Entries = append(s.Entries, n.entryOf(frame, locations[i], i))
	}
	for ; concerned != 0; concerned &= concerned - 1 {
		if runtime := list[bits.TrailingZeros(concerned)]; runtime.Stitch != nil {
			runtime.Stitch(s, n.options)
		}
	}
	return s.Entries
}

func (n *Namer) entryOf(frame source.Frame, location *stack.Location, index int) runtimes.Entry {
	entry := runtimes.Entry{Frame: frame, Location: location, Origin: index + 1}
	claimant := n.claimants[frame.Kind()]
	if frame.Kind() != source.InFile && claimant < 0 {
		return entry
	}
	if file := n.file(frame); file != nil {
		if entry.Found = file.found; claimant >= 0 {
			entry.Location = file.rename(frame, location, n.files.options.Runtimes[claimant])
		}
	}
	return entry
}

// mark adds the markers for what a stack lacks.
func (n *Namer) mark(locations []*stack.Location, s *Stack) []*stack.Location {
	if s.KernelDepth == source.MaxKernelFrames {
		locations = slices.Insert(locations, source.MaxKernelFrames, Elided)
	}
	if reason := s.Incomplete; reason != "" {
		if n.markers[reason] == nil {
			n.markers[reason] = reason.Marker()
		}
		locations = append(locations, n.markers[reason])
	}
	return locations
}
