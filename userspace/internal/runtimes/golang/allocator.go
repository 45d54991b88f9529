package golang

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	unprofiled = "Go's linker has turned this program's memory profiling off, so what it keeps cannot be known: " +
		`record alloc, or build it with import _ "net/http/pprof"`
	unprofiledCost = "the program has no memory profiling linked in, so it is probed for each 8 kB or so that it allocates. " +
		`That costs some microseconds each; with import _ "net/http/pprof" it is once in 512 kB`
)

// findAllocator uses the runtime's own samples if it takes any, and else the spans that it fills.
func findAllocator(file *runtimes.File) (*runtimes.Allocator, error) {
	p, err := openProgram(file)
	if p.table == nil {
		return nil, err
	}
	rate := p.findRate()
	if site, ok := p.samplerSite(rate); ok && rate != 0 {
		found := &runtimes.Allocator{Sites: []runtimes.AllocationSite{site}}
		if profile := p.findProfile(file.Path, rate); profile != nil {
			found.Read = profile.read
		} else {
			found.NoHeap = "the memory profile of this release of Go cannot be read: record alloc"
		}
		return found, nil
	}
	sites, err := p.spanSites()
	return &runtimes.Allocator{Sites: sites, NoHeap: unprofiled, Cost: unprofiledCost}, err
}

// findRate returns the address of MemProfileRate. It returns zero if the linker has seen that nothing reads the profile.
func (p program) findRate() uint64 {
	_, isRead := p.table.Named("runtime.memProfileInternal")
	if !isRead {
		_, isRead = p.table.Named("runtime.MemProfile")
	}
	if !isRead {
		return 0
	}
	return comparedWithOne(slices.Concat(p.code(sampler), p.code("runtime.nextSample")))
}

// partFull stands for what lay in the spans that a collection took back. Whoever does that has not allocated it.
var partFull = stack.NewMarker("part-full spans")

func withoutAllocator(locations []*stack.Location) []*stack.Location {
	switch outermost(locations[0]) {
	case sampler, refiller, largeAllocate:
		return locations[runtimeFrames(locations):]
	case releaser:
		return []*stack.Location{partFull}
	}
	return locations
}

// runtimeFrames counts the runtime's frames at the leaf. It is zero unless other Go code has called them.
func runtimeFrames(locations []*stack.Location) int {
	first := slices.IndexFunc(locations, outsideRuntime)
	if first < 0 || locations[first].Kind != stack.Go {
		return 0
	}
	return first
}

// InRuntime reports whether a location is in one of the runtime's own functions.
func InRuntime(l *stack.Location) bool {
	return runtimes.BeginsWithAny(outermost(l), "runtime.", "internal/runtime/")
}

func outsideRuntime(l *stack.Location) bool { return !InRuntime(l) }

func outermost(l *stack.Location) string {
	if len(l.Lines) == 0 {
		return ""
	}
	return l.Lines[len(l.Lines)-1].Function
}
