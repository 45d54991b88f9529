package symbolize

import (
	"path"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Again symbolizes a saved profile from the files that can be found now, and returns how many locations gained a
// name or a source line. A file is used only if it has the recorded build id or, where none was recorded, the
// recorded path and segment. Options.FunctionAt is not used.
func Again(profile *stack.Profile, options Options) (improved int) {
	options.FunctionAt = nil
	wanting, better := map[stack.Object][]*stack.Location{}, map[*stack.Location]*stack.Location{}
	for _, sample := range profile.Samples {
		for _, location := range sample.Stack {
			if _, seen := better[location]; !seen {
				better[location] = location
				if location.Object != nil && location.Kind != stack.Kernel && location.Kind != stack.JIT && detail(location) < sourceLine {
					wanting[*location.Object] = append(wanting[*location.Object], location)
				}
			}
		}
	}
	for object, locations := range wanting {
		for i, fresh := range locateAgain(object, locations, options) {
			if detail(fresh) > detail(locations[i]) {
				fresh.Object, better[locations[i]] = locations[i].Object, fresh
				improved++
			}
		}
	}
	for i, sample := range profile.Samples {
		profile.Samples[i].Stack = make([]*stack.Location, len(sample.Stack))
		for j, location := range sample.Stack {
			profile.Samples[i].Stack[j] = better[location]
		}
	}
	return improved
}

// How much is known of a location.
const (
	addressOnly = iota
	likelyName
	functionName
	sourceLine
)

func detail(location *stack.Location) int {
	switch {
	case len(location.Lines) == 0 || location.Lines[len(location.Lines)-1].Function == "":
		return addressOnly
	case location.Approximate:
		return likelyName
	case location.Lines[0].Line == 0:
		return functionName
	}
	return sourceLine
}

func locateAgain(object stack.Object, locations []*stack.Location, options Options) []*stack.Location {
	found := findObject(object, options)
	if found == nil {
		return nil
	}
	defer found.close()
	file, err := Open(found.Reader, found.Size, object.Path, options)
	if err != nil {
		return nil
	}
	defer file.Close()
	fresh := make([]*stack.Location, len(locations))
	for i, location := range locations {
		fresh[i] = &stack.Location{Object: file.segmentAt(location.Address), Address: location.Address}
	}
	file.describeAll(append([]*stack.Location(nil), fresh...), true)
	return fresh
}

// findObject returns the binary or, since that states the same addresses, its debug file.
func findObject(object stack.Object, options Options) *opened {
	c := &companions{options: options}
	accept := hasBuildID(object.BuildID)
	if object.BuildID == "" {
		accept = func(file *elffile.File) bool { return file.BuildID() == "" && hasSegment(file, object) }
	}
	var paths []string
	for _, directory := range options.DebugDirs {
		paths = append(paths, path.Join(directory, path.Base(object.Path)), path.Join(directory, path.Base(object.Path)+".debug"))
	}
	paths = append(paths, object.Path)
	return c.obtain(&c.debug, object.BuildID, true, func() *opened {
		if found := c.search(paths, func(file *elffile.File) bool { return hasDWARF(file) && accept(file) }); found != nil {
			return found
		}
		return c.search(append(paths, c.buildIDPaths(object.BuildID)...), accept)
	})
}

func hasSegment(file *elffile.File, object stack.Object) bool {
	for _, segment := range file.Progs {
		if segment.Vaddr == object.Start && segment.Vaddr+segment.Memsz == object.Limit {
			return true
		}
	}
	return false
}
