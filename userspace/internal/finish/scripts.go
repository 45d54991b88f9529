package finish

import (
	"cmp"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// scripts names the script frames of one stack.
type scripts struct {
	*Finisher
	// Script may be nil.
	*source.Script
	process   *naming.Process
	instances [source.MaxRuntimes]*instance
	chains    []source.Chain
}

type instance struct {
	runtimes.Instance
	file *naming.File
}

// Read prefers what the kernel has copied, which is of the sample's own moment.
func (s *scripts) Read(address uint64, into []byte) error {
	if s.Script != nil && s.Code.Read(address, into) {
		return nil
	}
	return s.process.Read(address, into)
}

// instance returns nil if the kernel has told of none, or its file is closed.
func (s *scripts) instance(runtime int) *instance {
	if s.instances[runtime] == nil && s.Script != nil && runtime < len(s.Instances) {
		s.addInstance(s.Files.ByID(s.Instances[runtime].File), s.Instances[runtime].Bias)
	}
	return s.instances[runtime]
}

func (s *scripts) addInstance(file *naming.File, bias uint64) {
	if number, build := file.Scripted(); build != nil && s.instances[number] == nil {
		s.instances[number] = &instance{runtimes.Instance{
			Number: number, Build: build, Bias: bias, Memory: s, Codes: &s.process.Codes, Noted: s.noted(number, build), ReadFile: s.process.ReadFile,
		}, file}
		if s.Script != nil {
			s.instances[number].Copied = &s.Code
		}
	}
}

func (s *scripts) noted(runtime int, build runtimes.Scripted) map[uint64]source.ScriptFrame {
	if _, weaves := build.(runtimes.Interpreter); weaves || s.Script == nil || runtime >= len(s.Chains) || s.Chains[runtime].Runs == nil {
		return nil
	}
	noted := map[uint64]source.ScriptFrame{}
	for _, run := range s.Chains[runtime].Runs {
		if len(run.Frames) == 1 {
			noted[run.Anchor] = run.Frames[0]
		}
	}
	return noted
}

func (s *scripts) locate(frame source.ScriptFrame) *stack.Location {
	if in := s.instance(int(frame.Runtime)); in != nil {
		return in.Locate(frame)
	}
	return runtimes.Nameless(frame)
}

// readCopied reads the code of all frames in the chains, also of those that this stack will not show. The kernel copies
// a code object only once, and the next stack that has it may be read after the process has gone.
func (s *scripts) readCopied() {
	if s.Script == nil || s.Code.Bytes == 0 {
		return
	}
	for _, chain := range s.Chains {
		for _, run := range chain.Runs {
			for _, frame := range run.Frames {
				s.locate(frame)
			}
		}
	}
}

// nameFrames returns the kernel's frames, with one named frame in place of the two words of each script frame.
func (s *scripts) nameFrames(taken *source.Stack) walked {
	w := walked{Stack: naming.Stack{Frames: taken.Frames, KernelDepth: taken.KernelDepth, Incomplete: taken.Incomplete}}
	if s.Script == nil {
		return w
	}
	sent := walked{pointers: s.Pointers}
	w.Frames, w.pointers, s.chains = make([]source.Frame, 0, len(taken.Frames)), make([]uint32, 0, len(taken.Frames)), s.Chains
	for i, frame := range taken.Frames {
		// Where a deep stack is cut, either word can be left alone.
		switch kind := frame.Kind(); {
		case kind == source.InScript && i+1 < len(taken.Frames) && taken.Frames[i+1].Kind() == source.AtPosition:
			w.Frames = w.AppendScript(w.Frames, int(frame.Runtime()), s.locate(source.ScriptFrameOf(frame, taken.Frames[i+1])))
		case kind != source.InScript && kind != source.AtPosition:
			w.Frames = append(w.Frames, frame)
		}
		w.fillPointers(sent.pointerAt(i))
	}
	return w
}

// walkChains is for a sleeping thread, whose chains the kernel cannot read from another.
func (s *scripts) walkChains(space *space) {
	space.findInstances()
	s.chains = make([]source.Chain, len(s.instances))
	for number, in := range s.instances {
		if interpreter, ok := interpreterOf(in); ok {
			s.chains[number] = interpreter.Chain(&in.Instance, &space.Registers).Chain
		}
	}
}

func interpreterOf(in *instance) (interpreter runtimes.Interpreter, ok bool) {
	if in != nil {
		interpreter, ok = in.Build.(runtimes.Interpreter)
	}
	return interpreter, ok
}

// weave puts each run of each chain where its interpreter's frame stands.
func (s *scripts) weave(w walked) naming.Stack {
	type pointed struct {
		frame   source.Frame
		pointer uint32
	}
	for number, chain := range s.chains {
		if chain.Broken {
			w.Incomplete = cmp.Or(w.Incomplete, stack.BadScriptStack)
		}
		if len(chain.Runs) == 0 {
			continue
		}
		in := s.instance(number)
		interpreter, ok := interpreterOf(in)
		if !ok {
			continue
		}
		ids := in.file.IDs()
		natives, frames := make([]runtimes.Native, len(w.Frames)), make([]pointed, len(w.Frames))
		for i, frame := range w.Frames {
			inRuntime := frame.Kind() == source.InFile && slices.Contains(ids, frame.File())
			natives[i] = runtimes.Native{SP: w.pointerAt(i), Offset: frame.Offset(), InRuntime: inRuntime, Elided: frame == source.Elided}
			frames[i] = pointed{frame, w.pointerAt(i)}
		}
		placements := runtimes.Place(chain.Runs, natives, w.Incomplete == "", interpreter)
		var one [1]source.Frame
		frames = runtimes.Weave(frames, placements, func(woven []pointed, run int) []pointed {
			for location := range in.Locations(chain.Runs[run], naming.Elided) {
				woven = append(woven, pointed{w.AppendScript(one[:0], number, location)[0], w.pointerAt(placements[run].Index)})
			}
			return woven
		})
		w.Frames, w.pointers = make([]source.Frame, len(frames)), make([]uint32, len(frames))
		for i, p := range frames {
			w.Frames[i], w.pointers[i] = p.frame, p.pointer
		}
	}
	return w.Stack
}
