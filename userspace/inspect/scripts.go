package inspect

import (
	"cmp"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// scripts is what has been read of a process's script frames.
type scripts struct {
	instances []instance
	// chains is indexed by thread.
	chains map[int][]chain
}

type instance struct {
	runtimes.Instance
	file *file
}

// chain is one interpreter's runs in a thread, with their names.
type chain struct {
	in    *instance
	runs  []source.Run
	names [][]*stack.Location
}

func (s *space) findInstances() {
	s.scripts = scripts{chains: map[int][]chain{}}
	for i := range s.mappings {
		m := &s.mappings[i]
		if !m.Executable {
			continue
		}
		f := s.fileOf(m)
		if f == nil || f.err != nil {
			continue
		}
		number, build := f.cached.Scripted()
		if bias, ok := f.Bias(m.Start, m.Offset); ok && build != nil && s.Instance(number) == nil {
			in := runtimes.Instance{Number: number, Build: build, Bias: bias, Memory: s, Codes: &s.names.Codes, ReadFile: s.names.ReadFile}
			s.scripts.instances = append(s.scripts.instances, instance{in, f})
		}
	}
}

// Instance lets a runtime's stepper find its copy in the process.
func (s *space) Instance(runtime int) *runtimes.Instance {
	for i := range s.scripts.instances {
		if in := &s.scripts.instances[i]; in.Number == runtime {
			return &in.Instance
		}
	}
	return nil
}

// Unwound gives the walk the tables that a JIT has written.
func (s *space) Unwound(address uint64) (runtimes.Unwound, bool) { return s.names.Unwound(address) }

// readChains walks and names the chains while the process stands still.
func (s *space) readChains() {
	for i := range s.scripts.instances {
		in := &s.scripts.instances[i]
		interpreter, ok := in.Build.(runtimes.Interpreter)
		if !ok {
			continue
		}
		for t := range s.captured {
			walked, thread := interpreter.Chain(&in.Instance, &s.captured[t].Registers), &s.process.Threads[t]
			if thread.Remark = cmp.Or(thread.Remark, walked.Remark); walked.Broken {
				thread.Incomplete = cmp.Or(thread.Incomplete, stack.BadScriptStack)
			}
			named := chain{in: in, runs: walked.Runs}
			for _, run := range walked.Runs {
				named.names = append(named.names, slices.Collect(in.Locations(run, naming.Elided)))
			}
			s.scripts.chains[t] = append(s.scripts.chains[t], named)
		}
	}
}

// weaveScripts comes last, since it moves the native frames and hides some.
func (s *space) weaveScripts() {
	for t := range s.process.Threads {
		backtrace := &s.process.Threads[t].Backtrace
		for _, c := range s.scripts.chains[t] {
			if len(c.runs) > 0 {
				backtrace.Frames = s.weave(backtrace, c)
			}
		}
		if slices.ContainsFunc(backtrace.Frames, func(frame stack.Frame) bool { return frame.Runtime != "" }) {
			backtrace.Frames = s.stitch(backtrace.Frames)
		}
	}
}

func (s *space) weave(backtrace *stack.Backtrace, c chain) []stack.Frame {
	natives := make([]runtimes.Native, len(backtrace.Frames))
	for i := range backtrace.Frames {
		frame := &backtrace.Frames[i]
		f, offset := s.fileAt(frame.Site())
		natives[i] = runtimes.Native{SP: uint32(frame.SP), Offset: uint32(offset), InRuntime: f == c.in.file && frame.Runtime == ""}
	}
	placements := runtimes.Place(c.runs, natives, backtrace.Incomplete == "", c.in.Build.(runtimes.Interpreter))
	return runtimes.Weave(backtrace.Frames, placements, func(woven []stack.Frame, run int) []stack.Frame {
		script := stack.Frame{Exact: true, Method: stack.ByRuntime, Runtime: s.runtimes[c.in.Number].Name}
		if at := placements[run]; at.Replaces {
			host := &backtrace.Frames[at.Index]
			script.PC, script.SP, script.CFA, script.Exact = host.PC, host.SP, host.CFA, host.Exact
		}
		for _, script.Location = range c.names[run] {
			woven = append(woven, script)
		}
		return woven
	})
}

// stitch hides what a profile would. The markers that a profile gets are left out.
func (s *space) stitch(frames []stack.Frame) (shown []stack.Frame) {
	var unnamed naming.Stack
	locations := make([]*stack.Location, len(frames))
	for i := range frames {
		locations[i] = frames[i].Location
		frame, _ := s.frameAt(frames[i].Site())
		if name := frames[i].Runtime; name != "" {
			frame = source.NamedScriptFrame(s.runtimes.Number(name), 0)
		}
		unnamed.Frames = append(unnamed.Frames, frame)
	}
	for _, entry := range s.namer.Stitch(naming.Request{Stack: &unnamed, Process: s.names}, locations) {
		if entry.Origin > 0 {
			shown = append(shown, frames[entry.Origin-1])
			shown[len(shown)-1].Location = entry.Location
		}
	}
	return shown
}
