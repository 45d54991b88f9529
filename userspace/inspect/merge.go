package inspect

import "github.com/stackweave/stackweave/userspace/stack"

// Tree merges the threads of processes into one call tree. See [stack.CallTree.Add] for same.
func Tree(processes []*Process, same func(a, b stack.Call) bool) *stack.CallTree {
	tree := &stack.CallTree{}
	for _, p := range processes {
		for i := range p.Threads {
			t := &p.Threads[i]
			tree.Add(stack.ThreadID{PID: p.PID, TID: t.ID, Name: t.Name}, &t.Backtrace, same)
		}
	}
	return tree
}

// Profile returns a profile in which each thread counts once, for package export to write.
func Profile(processes []*Process) *stack.Profile {
	profile := &stack.Profile{Types: []stack.SampleType{{Event: "threads", Unit: "count"}}}
	for _, p := range processes {
		profile.Notes = append(profile.Notes, p.Notes...)
		for _, t := range p.Threads {
			sample := stack.Sample{Process: p.Name, PID: p.PID, Values: []int64{1}}
			for i := range t.Frames {
				sample.Stack = append(sample.Stack, t.Frames[i].Location)
			}
			if t.Incomplete != "" {
				sample.Stack = append(sample.Stack, t.Incomplete.Marker())
			}
			profile.Samples = append(profile.Samples, sample)
		}
	}
	return profile
}
