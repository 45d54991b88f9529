package symbolize

import (
	"path"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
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
			if object.StandIns {
				fresh = stacktable.Reduce(fresh)
			}
			if detail(fresh) > detail(locations[i]) {
				fresh.Object, better[locations[i]] = locations[i].Object, fresh
				improved++
			}
		}
	}
	if improved == 0 {
		return 0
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
	moduleName
	functionName
	sourceLine
)

func detail(location *stack.Location) int {
	switch {
	case len(location.Lines) == 0 || location.Lines[len(location.Lines)-1].Function == "":
		return addressOnly
	case location.Approximate:
		return likelyName
	case isHaskellPlace(location):
		return moduleName
	case location.Lines[0].Line == 0:
		return functionName
	}
	return sourceLine
}

func locateAgain(object stack.Object, locations []*stack.Location, options Options) []*stack.Location {
	found, isBinary := findObject(object, options)
	if found == nil {
		return nil
	}
	defer found.close()
	if tables, err := unwindtables.Open(found.Reader, found.Size); err == nil && isBinary {
		options.FunctionAt = tables.FunctionAt
	}
	file, err := Open(found.Reader, found.Size, object.Path, options)
	if err != nil {
		return nil
	}
	defer file.Close()
	file.companions.insist = true
	fresh := make([]*stack.Location, len(locations))
	for i, location := range locations {
		if isBinary {
			// Other profilers save run-time addresses, and only the file offset is common to theirs and ours.
			fresh[i] = file.Place(location.Address - object.Start + object.Offset)
		} else {
			fresh[i] = &stack.Location{Object: file.segmentAt(location.Address), Address: location.Address}
		}
	}
	file.describeAll(slices.Clone(fresh), true)
	for i, location := range fresh {
		if shift := locations[i].Address - location.Address; location.FunctionEnd != 0 {
			location.FunctionStart, location.FunctionEnd = location.FunctionStart+shift, location.FunctionEnd+shift
		}
		location.Address = locations[i].Address
	}
	return fresh
}

// findObject returns the binary or else, since that states the same addresses, its debug file.
func findObject(object stack.Object, options Options) (found *opened, isBinary bool) {
	c := &companions{path: object.Path, buildID: object.BuildID, options: options, insist: true}
	matches := func(file *elffile.File) bool {
		return file.BuildID() == object.BuildID && (object.BuildID != "" || hasSegment(file, object))
	}
	paths := slices.Concat([]string{object.Path}, c.chosenPaths(), c.buildIDPaths(object.BuildID), c.linkPaths(path.Base(object.Path)+".debug"))
	if found := c.search(paths, func(file *elffile.File) bool { return hasCode(file) && matches(file) }); found != nil {
		return found, true
	}
	found = c.obtain(&c.debug, object.BuildID, true, func() *opened { return c.search(paths, matches) })
	return found, found != nil && hasCode(found.File)
}

// hasCode tells a binary from a debug file.
func hasCode(file *elffile.File) bool {
	return file.Section(".text") == nil || hasSection(file, ".text")
}

func hasSegment(file *elffile.File, object stack.Object) bool {
	for _, segment := range file.Progs {
		if segment.Vaddr == object.Start && segment.Vaddr+segment.Memsz == object.Limit {
			return true
		}
	}
	return false
}
