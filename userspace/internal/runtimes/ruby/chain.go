package ruby

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxSteps bounds the frames of one walk. maxNestedBlocks is RUBY_NESTED_BLOCKS.
	maxSteps, maxNestedBlocks = 1 << 20, 16

	contextStack, contextWords, contextFrame = 0, 8, 16
	framePC, frameSequence, frameEnvironment = 0, 16, 32
	// These lie before an environment's address, at which its flags are.
	environmentMethod, environmentOuter = 16, 8

	// An environment's flags pass for an integer.
	isInteger, isLocal, endsRun, isC = 1, 2, 0x20, 0x80
	magicMask                        = 0x7fff0001
	inMethod, inTop                  = 0x11110001, 0x44440001
	inFunction, inDummy              = 0x55550001, 0x79990001
)

// The low bits of a frame's address are clear for an instruction sequence. The frame after that may be its method's
// entry, tagged as owner, which only lends it the name of a class.
const tagOwner, tagFunction, tagHidden, tagMask = 1, 2, 4, 7

// Chain walks the control frames of the fiber that a thread is running.
func (b *build) Chain(in *runtimes.Instance, registers *stack.Registers) (chain runtimes.Chain) {
	r := runtimes.Reader{Memory: in.Memory}
	context, size := b.Context.Word(&r, in.Bias, registers.FSBase), uint64(b.FrameBytes)
	start, words, top := r.Word(context+contextStack), r.Word(context+contextWords), r.Word(context+contextFrame)
	end := start + 8*words
	// The context of a thread that has ended may have been freed.
	if r.Err != nil || start == 0 || words>>32 != 0 || top < start || top > end || (end-top)%size != 0 {
		return chain
	}
	var run source.Run
	for frame := top; frame < end && !chain.Broken; frame += size {
		ends, sound := b.takeFrame(in.Memory, frame, &run)
		// The innermost frame may be half written, and is then passed over.
		if chain.Broken = !sound && frame != top || frame-top >= maxSteps*size; ends {
			chain.Runs, run = append(chain.Runs, run), source.Run{}
		}
	}
	// A thread or a fiber can begin with C functions. They have no loop of their own, and so join the last run.
	if last := len(chain.Runs) - 1; last >= 0 && !chain.Broken {
		chain.Runs[last].Frames = append(chain.Runs[last].Frames, run.Frames...)
	} else if len(run.Frames) > 0 {
		chain.Runs = append(chain.Runs, run)
	}
	return chain
}

// takeFrame adds to a run what a control frame stands for.
func (b *build) takeFrame(memory runtimes.Memory, frame uint64, run *source.Run) (ends, sound bool) {
	r := runtimes.Reader{Memory: memory}
	environment, pc := r.Word(frame+frameEnvironment), r.Word(frame+framePC)
	flags := r.Word(environment)
	switch magic := flags & magicMask; {
	case flags&isInteger == 0:
		return false, false
	case magic == inFunction:
		return false, takeMethod(memory, r.Word(environment-environmentMethod), tagFunction, run)
	case flags&isC != 0 || magic == inDummy || magic == inTop && pc == 0:
		// No loop runs these. The last is pushed for an extension's initialiser.
		return false, true
	}
	address := r.Word(frame + frameSequence)
	s, ok := b.openSequence(memory, address)
	if !ok {
		return false, false
	}
	script := source.ScriptFrame{CodeID: source.CodeID{Address: address, Print: s.print}}
	// YJIT leaves a new frame's pc as it finds it.
	if position := (pc - s.instructions) / 8; position <= s.words {
		script.Position = uint32(position) & source.MaxPosition
	}
	run.Frames = append(run.Frames, script)
	takeMethod(memory, enclosingMethod(&r, environment), tagOwner, run)
	return flags&endsRun != 0, true
}

// enclosingMethod returns what the method that an environment belongs to holds in place of its entry, or zero.
func enclosingMethod(r *runtimes.Reader, environment uint64) uint64 {
	for range maxNestedBlocks + 1 {
		switch flags := r.Word(environment); {
		case flags&magicMask == inMethod:
			return r.Word(environment - environmentMethod)
		case flags&isInteger == 0 || flags&isLocal != 0:
			return 0
		}
		environment = r.Word(environment-environmentOuter) &^ 3
	}
	return 0
}

// takeMethod allows for a method that has set $~ or $_, and holds its entry through the object that has those.
func takeMethod(memory runtimes.Memory, entry, tag uint64, run *source.Run) bool {
	if entry == 0 {
		return false
	}
	if r := (runtimes.Reader{Memory: memory}); r.Word(entry)&internalMask == specialsType {
		entry = r.Word(entry + specialsMethod)
	}
	m, ok := openMethod(memory, entry)
	if ok {
		run.Frames = append(run.Frames, source.ScriptFrame{CodeID: source.CodeID{Address: entry | tag, Print: m.print}})
	}
	return ok
}
