package inspect

import (
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Tree merges the threads of processes into one call tree. See [stack.CallTree.Add] for same.
// A Haskell thread that no OS thread runs counts too, by its Haskell id and with a name that starts with "Haskell".
func Tree(processes []*Process, same func(a, b stack.Call) bool) *stack.CallTree {
	tree := &stack.CallTree{}
	for _, p := range processes {
		for i := range p.Threads {
			t := &p.Threads[i]
			tree.Add(stack.ThreadID{PID: p.PID, TID: t.ID, Name: t.Name}, &t.Backtrace, same)
		}
		for _, t := range p.parkedHaskellThreads() {
			name := strings.TrimSuffix("Haskell: "+t.Label, ": ")
			tree.Add(stack.ThreadID{PID: p.PID, TID: int(t.ID), Name: name}, &t.Backtrace, same)
		}
	}
	return tree
}

// Profile returns a profile in which each thread counts once, for package export to write.
func Profile(processes []*Process) *stack.Profile {
	profile := &stack.Profile{Types: []stack.SampleType{{Event: "threads", Unit: "count"}}}
	for _, p := range processes {
		profile.Notes = append(profile.Notes, p.Notes...)
		// Threads that share their frames share a sample.
		samples := map[*stack.Frame]int{}
		for _, backtrace := range p.backtraces() {
			if len(backtrace.Frames) > 0 {
				if i, shared := samples[&backtrace.Frames[0]]; shared {
					profile.Samples[i].Values[0]++
					continue
				}
				samples[&backtrace.Frames[0]] = len(profile.Samples)
			}
			profile.Samples = append(profile.Samples, stack.Sample{Process: p.Name, PID: p.PID, Stack: profileStack(backtrace), Values: []int64{1}})
		}
	}
	return profile
}

// backtraces returns those of the OS threads, and then of the Haskell threads that are not part of one.
func (p *Process) backtraces() (all []*stack.Backtrace) {
	for i := range p.Threads {
		all = append(all, &p.Threads[i].Backtrace)
	}
	for _, thread := range p.parkedHaskellThreads() {
		all = append(all, &thread.Backtrace)
	}
	return all
}

func (p *Process) parkedHaskellThreads() (parked []*HaskellThread) {
	if p.Haskell != nil {
		for i := range p.Haskell.Threads {
			if p.Haskell.Threads[i].OSThread == 0 {
				parked = append(parked, &p.Haskell.Threads[i])
			}
		}
	}
	return parked
}

// profileStack returns a backtrace as profiles show it.
func profileStack(backtrace *stack.Backtrace) []*stack.Location {
	entries, parts := make([]runtimes.Entry, len(backtrace.Frames)), make([]haskell.Part, len(backtrace.Frames))
	for i := range backtrace.Frames {
		entries[i].Location, parts[i] = backtrace.Frames[i].Location, haskell.PartOf(&backtrace.Frames[i])
	}
	locations := runtimes.AppendLocations(nil, haskell.Stitch(entries, parts, false))
	if backtrace.Incomplete != "" {
		locations = append(locations, backtrace.Incomplete.Marker())
	}
	return locations
}
