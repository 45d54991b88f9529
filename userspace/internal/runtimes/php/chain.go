package php

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxSteps bounds the frames and generators of one walk.
	maxSteps = 1 << 20

	// These offsets in a zend_execute_data, a zend_op and a zend_generator are the same in every release that is read.
	frameFunction, frameThis, frameFlags, framePrevious = 24, 32, 40, 48
	instructionBytes, instructionLine                   = 32, 24
	generatorFrame, generatorParent                     = 56, 152

	// calledFromC is ZEND_CALL_TOP. The low byte of the flags is the type of frameThis.
	calledFromC, thisIsObject = 1 << 17, 8
)

// walk is one thread's chain while it is read.
type walk struct {
	*build
	runtimes.Reader
	chain runtimes.Chain
	run   source.Run
	// isRunOver says that the run has come to a frame that C has called.
	isRunOver bool
	// pinned is the instruction in a register, until the leaf has been taken.
	pinned uint64
	steps  int
}

// Chain gives the process's one chain to each thread, unless the build is thread-safe. Only a thread that is in the loop
// has a place for it.
func (b *build) Chain(in *runtimes.Instance, registers *stack.Registers) runtimes.Chain {
	w := &walk{build: b, Reader: runtimes.Reader{Memory: in.Memory}, pinned: pinnedInstruction(registers)}
	var cycle runtimes.CycleFinder
	for frame := w.currentFrame(in.Bias, registers.FSBase); frame != 0 && w.step(); frame = w.Word(frame + framePrevious) {
		if w.chain.Broken = cycle.Meets(frame); w.chain.Broken {
			break
		}
		if w.Word(frame+frameFunction) == 0 && w.Byte(frame+frameFlags) == thisIsObject {
			w.takeDelegators(w.Word(frame + frameThis))
			continue
		}
		if w.isRunOver {
			w.endRun()
		}
		if !w.take(frame) {
			break
		}
	}
	w.endRun()
	w.chain.Broken = w.chain.Broken || w.Err != nil && w.steps > 0
	return w.chain
}

func (w *walk) currentFrame(bias, thread uint64) uint64 {
	if w.GlobalsOffset == 0 {
		return w.Word(bias + uint64(w.CurrentFrame))
	}
	cache := w.Cache.Word(&w.Reader, bias, thread)
	if cache == 0 {
		return 0
	}
	return w.Word(cache + w.Word(bias+uint64(w.GlobalsOffset)) + uint64(w.CurrentFrame))
}

func (w *walk) step() bool {
	w.steps++
	w.chain.Broken = w.chain.Broken || w.steps > maxSteps
	return !w.chain.Broken
}

func (w *walk) endRun() {
	if len(w.run.Frames) > 0 {
		w.chain.Runs = append(w.chain.Runs, w.run)
	}
	w.run, w.isRunOver = source.Run{}, false
}

// takeDelegators adds the generators that wait in "yield from". The one that was resumed leads inwards, to the one
// that runs, which has been taken.
func (w *walk) takeDelegators(generator uint64) {
	var frames []uint64
	for delegate := w.Word(generator + generatorParent); delegate != 0 && w.step(); delegate = w.Word(generator + generatorParent) {
		frames, generator = append(frames, w.Word(generator+generatorFrame)), delegate
	}
	for i := len(frames) - 1; i >= 0 && !w.chain.Broken; i-- {
		w.take(frames[i])
	}
}

// take reports whether the chain goes on after a frame.
func (w *walk) take(frame uint64) bool {
	function := w.Word(frame + frameFunction)
	if function == 0 {
		return true
	}
	script := source.ScriptFrame{CodeID: source.CodeID{Address: function}}
	switch kind := w.Byte(function); {
	case kind == 0 || kind > evalCode:
		w.chain.Broken = true
		return false
	case kind != internalFunction:
		script.Position = w.lineOf(function, w.Word(frame))
		w.isRunOver = w.isRunOver || w.Uint32(frame+frameFlags)&calledFromC != 0
	case w.Word(function+functionName) == 0:
		return false // the first frame of a fiber, which has a native stack of its own
	}
	script.Print, w.pinned = w.printOf(&w.Reader, function), 0
	w.run.Frames = append(w.run.Frames, script)
	return true
}

// lineOf returns zero for a frame that has yet to store its instruction.
func (w *walk) lineOf(function, instruction uint64) uint32 {
	first := w.Word(function + uint64(w.FunctionInstructions))
	bytes := uint64(w.Uint32(function+uint64(w.FunctionLength))) * instructionBytes
	if w.pinned-first < bytes && (w.pinned-first)%instructionBytes == 0 {
		instruction = w.pinned
	}
	if instruction-first >= bytes {
		return 0
	}
	return w.Uint32(instruction+instructionLine) & source.MaxPosition
}
