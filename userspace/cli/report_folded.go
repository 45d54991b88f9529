package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// A folded file says neither what it counts nor whether its lines begin with a process. This file decides both.

var unnamedEvent = stack.SampleType{Event: "samples", Unit: "samples"}

func isFolded(p *stack.Profile) bool { return len(p.Types) == 1 && p.Types[0] == unnamedEvent }

var (
	// threadStart matches the functions in which threads begin, and nothing that a process is likely to be called.
	threadStart = regexp.MustCompile(`^(_start|_dl_start\w*|_*libc_start\w*|_*clone3?|start_thread|runtime\.\w+)$`)
	// afterProcess matches what else follows a process's name: main, a marker, code without a name, or the kernel.
	afterProcess = regexp.MustCompile(`^main$|^\[|(^|\+)0x[0-9a-f]+$|_\[k\]$`)
)

// settleRoots makes frames of the first names in folded files that are functions. Root is the value of --root.
//
// A name is a process if, in any of the files, a thread's first frame follows it. So all files agree about each name.
func settleRoots(profiles []*stack.Profile, root string) {
	if root == "process" {
		return
	}
	isProcess := map[string]bool{"": true}
	if root == "auto" {
		for _, p := range profiles {
			findProcesses(p, isProcess)
		}
	}
	for _, p := range profiles {
		if isFolded(p) {
			rootsToFrames(p, isProcess)
		}
	}
}

func findProcesses(p *stack.Profile, isProcess map[string]bool) {
	type start struct {
		root  string
		first *stack.Location
	}
	seen := map[start]bool{}
	for _, sample := range p.Samples {
		if !isFolded(p) || sample.PID != 0 {
			isProcess[sample.Process] = true
		} else if len(sample.Stack) > 0 {
			seen[start{sample.Process, sample.Stack[len(sample.Stack)-1]}] = true
		}
	}
	for s := range seen {
		// A program may be called main, but more often main is the function, and calls something without a name.
		first := s.first.Name(s.first.Depth() - 1)
		if !threadStart.MatchString(s.root) && (threadStart.MatchString(first) || s.root != "main" && afterProcess.MatchString(first)) {
			isProcess[s.root] = true
		}
	}
}

func rootsToFrames(p *stack.Profile, isProcess map[string]bool) {
	frames := map[string]*stack.Location{}
	for i := range p.Samples {
		sample := &p.Samples[i]
		if isProcess[sample.Process] {
			continue
		}
		if frames[sample.Process] == nil {
			frames[sample.Process] = export.FoldedFrame(sample.Process)
		}
		sample.Stack, sample.Process = append(slices.Clip(sample.Stack), frames[sample.Process]), ""
	}
}

// nameFoldedEvents gives the folded files, which don't say what they count, the chosen event or that of the others.
func nameFoldedEvents(profiles []*stack.Profile, chosen string) error {
	var folded []*stack.Profile
	var types []stack.SampleType
	for _, profile := range profiles {
		if isFolded(profile) {
			folded = append(folded, profile)
			continue
		}
		for _, t := range profile.Types {
			if (chosen == "" || t.Event == chosen) && stacktable.Find(types, t) < 0 {
				types = append(types, t)
			}
		}
	}
	name := stack.SampleType{Event: cmp.Or(chosen, unnamedEvent.Event), Unit: unnamedEvent.Unit}
	switch {
	case len(types) > 1 && len(folded) > 0:
		return fmt.Errorf("a folded file does not say which of %s it counts: choose with --select EVENT", stacktable.List(stacktable.Events(types)))
	case len(types) > 0:
		name = types[0]
	case chosen == "off-cpu" || chosen == "wall" || chosen == "parked":
		name.Unit = "nanoseconds"
	}
	for _, profile := range folded {
		profile.Types[0] = name
	}
	return nil
}
