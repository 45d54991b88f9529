package python

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxSteps bounds the threads and frames of one walk.
	maxSteps = 1 << 20
	// waitingForGIL is PYTHON_GIL_WAIT: the address in the frame that stands for that wait.
	waitingForGIL = 1
	// From 3.14 on the low bits of a frame's code say how the reference is counted.
	tagBits = 3
)

// walk is one thread's chain while it is read.
type walk struct {
	*build
	memory runtimes.Memory
	chain  runtimes.Chain
	steps  int
	// prints has the code objects that have been met. They cannot change, since the thread stands still.
	prints map[uint64]uint32
}

// Chain finds a thread by its pthread_t, which is its thread pointer. It has a state in each interpreter that it has
// entered, and the list has the newest interpreter first.
func (b *build) Chain(in *runtimes.Instance, registers *stack.Registers) runtimes.Chain {
	w := &walk{build: b, memory: in.Memory, prints: map[uint64]uint32{}}
	r := runtimes.Reader{Memory: in.Memory}
	for interpreter := r.Word(in.Bias + b.Runtime + uint64(b.Interpreters)); interpreter != 0 && w.step(); {
		for thread := r.Word(interpreter + uint64(b.Threads)); thread != 0 && w.step(); {
			if r.Word(thread+uint64(b.ThreadID)) == registers.FSBase && r.Err == nil && w.walkThread(thread) {
				w.noteGIL(in, interpreter, thread, registers)
				break
			}
			thread = r.Word(thread + uint64(b.NextThread))
		}
		interpreter = r.Word(interpreter + uint64(b.NextInterpreter))
	}
	return w.chain
}

func (w *walk) step() bool {
	w.steps++
	return w.steps <= maxSteps && !w.chain.Broken
}

// walkThread adds the runs of a thread state, and reports whether it has any frame.
func (w *walk) walkThread(thread uint64) bool {
	r := runtimes.Reader{Memory: w.memory}
	before, top := len(w.chain.Runs), r.Word(thread+uint64(w.ThreadFrame))
	if w.Minor == 11 || w.Minor == 12 {
		w.walkRecords(top)
	} else {
		w.walkRuns(top)
	}
	return len(w.chain.Runs) > before
}

// walkRuns is for the versions whose frames alone tell where a run ends.
func (w *walk) walkRuns(frame uint64) {
	var cycle runtimes.CycleFinder
	for frame != 0 && !w.chain.Broken {
		var run source.Run
		run, frame, w.chain.Broken = w.readRun(frame, &cycle)
		if len(run.Frames) > 0 {
			w.chain.Runs = append(w.chain.Runs, run)
		}
	}
}

// walkRecords is for 3.11 and 3.12, where each call of the loop keeps a _PyCFrame on the C stack. The loop links that
// record before it fills it in, so the first may hold garbage, or the frame of an earlier call that does not lead to the
// next record's. Then it is passed over.
func (w *walk) walkRecords(record uint64) {
	var cycle runtimes.CycleFinder
	r := runtimes.Reader{Memory: w.memory}
	for first := true; record != 0 && w.step(); first = false {
		frame, outer := r.Word(record+uint64(w.RunFrame)), r.Word(record+uint64(w.RunPrevious))
		if outer == 0 {
			return
		}
		run, next, broken := w.readRun(frame, &cycle)
		leadsOn := next == r.Word(outer+uint64(w.RunFrame))
		isUnfilled := first && (broken && len(run.Frames) == 0 || !broken && !leadsOn && len(run.Frames) <= 1)
		if run.Anchor, record = record, outer; isUnfilled {
			cycle = runtimes.CycleFinder{}
			continue
		}
		if w.chain.Broken = broken || !leadsOn; len(run.Frames) > 0 {
			w.chain.Runs = append(w.chain.Runs, run)
		}
	}
}

// readRun reads the frames that one call of the loop runs, and returns the frame after them.
func (w *walk) readRun(frame uint64, cycle *runtimes.CycleFinder) (run source.Run, next uint64, broken bool) {
	r := runtimes.Reader{Memory: w.memory}
	for frame != 0 {
		if !w.step() || cycle.Meets(frame) {
			return run, 0, true
		}
		previous, entry := r.Word(frame+uint64(w.FramePrevious)), r.Byte(frame+uint64(w.FrameEntry))
		if w.Minor >= 12 && uint16(entry) >= w.EntryOwner {
			// This frame has no code of the program's, and lies on the C stack.
			run.Anchor = frame
			return run, previous, false
		}
		script, ok := w.readFrame(&r, frame)
		if !ok {
			return run, 0, true
		}
		if run.Frames, frame = append(run.Frames, script), previous; w.Minor < 11 || w.Minor == 11 && entry != 0 {
			break
		}
	}
	return run, frame, false
}

func (w *walk) readFrame(r *runtimes.Reader, frame uint64) (source.ScriptFrame, bool) {
	code := r.Word(frame+uint64(w.FrameCode)) &^ tagBits
	print, known := w.prints[code]
	if !known {
		if !w.isCode(r, code) {
			return source.ScriptFrame{}, false
		}
		print = w.printOf(r, code)
		w.prints[code] = print
	}
	return source.ScriptFrame{CodeID: source.CodeID{Address: code, Print: print}, Position: w.positionOf(r, frame, code)}, r.Err == nil
}

// positionOf returns one more than the index of a frame's instruction, since a frame can be before its first.
func (b *build) positionOf(r *runtimes.Reader, frame, code uint64) uint32 {
	var bytes uint64
	switch at := frame + uint64(b.FrameInstruction); {
	case b.Minor == 9:
		bytes = uint64(int32(r.Uint32(at)))
	case b.Minor == 10:
		bytes = 2 * uint64(int32(r.Uint32(at)))
	case b.CodeCopies != 0 && r.Uint32(frame+uint64(b.FrameCopy)) != 0:
		// With no GIL, each thread but the first runs a copy of the instructions. The array begins with its length.
		index := uint64(r.Uint32(frame + uint64(b.FrameCopy)))
		bytes = r.Word(at) - r.Word(r.Word(code+uint64(b.CodeCopies))+8+8*index)
	default:
		bytes = r.Word(at) - (code + uint64(b.CodeInstructions))
	}
	return uint32((bytes+2)/2) & source.MaxPosition
}

// noteGIL knows a waiter by the futex that it has passed to the kernel, which is part of the GIL. The chain must have a run.
func (w *walk) noteGIL(in *runtimes.Instance, interpreter, thread uint64, registers *stack.Registers) {
	// Interpreters may share a GIL, so an earlier one may have told of it.
	if w.chain.Remark != "" {
		return
	}
	r := runtimes.Reader{Memory: w.memory}
	gil := in.Bias + w.Runtime + uint64(w.GILInRuntime)
	if w.GILInRuntime == 0 {
		gil = r.Word(interpreter + uint64(w.InterpreterGIL))
	}
	if runtimes.FirstArgumentInKernel(registers)-gil < uint64(w.GILBytes) {
		first := &w.chain.Runs[0]
		first.Frames = append([]source.ScriptFrame{{CodeID: source.CodeID{Address: waitingForGIL}}}, first.Frames...)
		w.chain.Remark = "waits for the GIL"
	} else if r.Word(gil+uint64(w.GILHolder)) == thread && r.Uint32(gil+uint64(w.GILLocked)) == 1 {
		w.chain.Remark = "holds the GIL"
	}
}
