package perl

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxSteps bounds the levels and contexts of one walk.
	maxSteps = 1 << 20

	// Offsets in a PERL_SI, and its types. Sorting, magic and signal handlers each run on a level of their own.
	levelContexts, levelPrevious, levelTop, levelTopCall, levelType = 8, 16, 32, 40, 44
	mainLevel, sortLevel                                            = 1, 3

	// Offsets in a PERL_CONTEXT, its types and their flags.
	contextCallerStatement, contextReturnTo, contextPreviousCall, contextSub, contextBytes = 16, 48, 56, 72, 104
	sortContext, blockContext, subContext, formatContext, evalContext, typeMask            = 0, 2, 9, 10, 11, 15
	isMulticall, isEvalBlock                                                               = 0x10, 0x40

	// Offsets in a COP.
	statementLine, statementFile = 36, 48
)

// walk is one thread's chain while it is read.
type walk struct {
	*build
	runtimes.Reader
	chain runtimes.Chain
	run   source.Run
	// statement is where the next frame is.
	statement uint64
	steps     int
}

// Chain walks the interpreter that the thread has made its own.
func (b *build) Chain(in *runtimes.Instance, registers *stack.Registers) runtimes.Chain {
	w, base := &walk{build: b, Reader: runtimes.Reader{Memory: in.Memory}}, in.Bias
	if b.HasThreads != 0 {
		base = b.Interpreter.Word(&w.Reader, in.Bias, registers.FSBase)
	}
	var cycle runtimes.CycleFinder
	w.statement = w.Word(base + uint64(b.Statement))
	for level := w.Word(base + uint64(b.Level)); level != 0 && w.goesOn(!cycle.Meets(level)); level = w.Word(level + levelPrevious) {
		w.walkLevel(level)
		w.endRun()
		w.goesOn(w.Err == nil)
	}
	return w.chain
}

// goesOn breaks the chain unless what was read is sound.
func (w *walk) goesOn(isSound bool) bool {
	w.steps++
	w.chain.Broken = w.chain.Broken || !isSound || w.steps > maxSteps
	return !w.chain.Broken
}

func (w *walk) endRun() {
	if len(w.run.Frames) > 0 {
		w.chain.Runs = append(w.chain.Runs, w.run)
	}
	w.run = source.Run{}
}

func (w *walk) walkLevel(level uint64) {
	contexts, kind := w.Word(level+levelContexts), w.Uint32(level+levelType)
	hasBlock := int32(w.Uint32(level+levelTop)) >= 0 && (kind == mainLevel || kind == sortLevel)
	for index := int32(w.Uint32(level + levelTopCall)); index >= 0; {
		context := contexts + uint64(index)*contextBytes
		previous, flags := int32(w.Uint32(context+contextPreviousCall)), w.Byte(context)
		if !w.goesOn(previous < index && flags&typeMask >= subContext && flags&typeMask <= evalContext) {
			return
		}
		// A sub that compares for sort stands in place of the block.
		if index == 1 && flags&typeMask == subContext && flags&isMulticall != 0 && kind == sortLevel {
			hasBlock = false
		}
		index = previous
		// Nothing follows a call that ends a sort's block, as nothing follows one from C.
		if w.take(context, flags) && (index >= 0 || !hasBlock || kind != sortLevel) {
			w.endRun()
		}
	}
	block, bottom := uint64(topLevel), uint8(blockContext)
	if kind == sortLevel {
		block, bottom = sortBlock, sortContext
	}
	if hasBlock && w.Byte(contexts)&typeMask == bottom {
		w.takeBlock(block)
		w.statement = w.Word(contexts + contextCallerStatement)
	}
}

// take reports whether the context has nothing to return to.
func (w *walk) take(context uint64, flags uint8) bool {
	caller := w.Word(context + contextCallerStatement)
	switch {
	case flags&typeMask != evalContext:
		sub := w.Word(w.Word(context + contextSub))
		frame := source.ScriptFrame{CodeID: source.CodeID{Address: sub, Print: printOf(&w.Reader, sub)}}
		// Until its first statement, a sub is still at its caller's.
		if len(w.run.Frames) > 0 || w.statement != caller {
			frame.Position = w.line()
		}
		if w.Err == nil {
			w.run.Frames = append(w.run.Frames, frame)
		}
	case flags&isEvalBlock != 0:
		return false
	default:
		w.takeBlock(topLevel)
	}
	w.statement = caller
	return w.Word(context+contextReturnTo) == 0
}

func (w *walk) line() uint32 { return w.Uint32(w.statement+statementLine) & source.MaxPosition }

func (w *walk) takeBlock(kind uint64) {
	path := w.Word(w.statement + statementFile)
	// Without threads a statement names a glob, whose name is the path after "_<".
	if w.HasThreads == 0 {
		path = w.Word(w.Word(path)+globName) + keyText + 2
	}
	if text := readPath(w.Memory, path); text != nil && path>>blockShift == 0 {
		id := source.CodeID{Address: kind<<blockShift | path, Print: printOfPath(text)}
		w.run.Frames = append(w.run.Frames, source.ScriptFrame{CodeID: id, Position: w.line()})
	}
}
