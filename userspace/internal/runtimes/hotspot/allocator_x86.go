package hotspot

import (
	"debug/elf"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const noHeap = "a JVM does not say which of its objects are live: record alloc, or take a heap dump with jcmd"

// tracers matches the two functions that tell the flight recorder, whether it runs or not, of a thread's new
// allocation buffer and of an object outside one. After the class and the object comes the size, in bytes.
var tracers = regexp.MustCompile(`^_ZN11AllocTracer\d+send_allocation_(in_new|outside)_tlab(_event)?E` +
	`(P5Klass|11KlassHandle)(P8HeapWord|PP12HeapWordImpl)m\w*$`)

func findAllocator(file *runtimes.File) (*runtimes.Allocator, error) {
	if _, found := file.ELF.Exports().Find(fieldsSymbol); !found {
		// The launcher has no sites. It answers so that heap is refused now, and not once it has loaded the JVM.
		if slices.Contains(file.ELF.DynamicStrings(elf.DT_NEEDED), "libjli.so") {
			return &runtimes.Allocator{NoHeap: noHeap}, nil
		}
		return nil, nil
	}
	found := &runtimes.Allocator{NoHeap: noHeap}
	for symbol := range file.ELF.SymbolsWithin(maxSymbolBytes) {
		if strings.HasPrefix(symbol.Name, "_ZN11AllocTracer") && tracers.MatchString(symbol.Name) {
			found.Sites = append(found.Sites, runtimes.AllocationSite{Address: symbol.Value, Operand: "8@%rdx"})
		}
	}
	if len(found.Sites) != 2 {
		return nil, errors.New("this JVM has no symbols for its allocator, so Java's objects cannot be seen: use one that is not stripped")
	}
	return found, nil
}

// withoutAllocator drops the frames between a tracer and the method that asked for the object.
func withoutAllocator(locations []*stack.Location) []*stack.Location {
	if !strings.HasPrefix(locations[0].Name(locations[0].Depth()-1), "AllocTracer::send_allocation_") {
		return locations
	}
	return locations[max(0, slices.IndexFunc(locations, func(l *stack.Location) bool { return l.Kind == stack.Script })):]
}
