package source

const (
	// MaxPosition is the largest position in a code object.
	MaxPosition = 1<<positionBits - 1
	// MaxRuntimes bounds a runtime's number.
	MaxRuntimes = 1 << (kindShift - runtimeShift)
	// CodeEpochs is CODE_EPOCHS: the kernel does not copy a code object that a stack has shown within so many epochs.
	CodeEpochs = 16

	positionBits, runtimeShift = 28, 56
)

// CodeID stands for a code object in the heap of a process.
type CodeID struct {
	Address uint64
	// Print tells this use of the address from the next.
	Print   uint32
	Runtime uint8
}

// ScriptFrame is what a runtime is running, and where in it. The runtime says what a position means.
type ScriptFrame struct {
	CodeID
	Position uint32
}

// ScriptFrameOf reads the two words that a script frame takes among native ones.
func ScriptFrameOf(first, second Frame) ScriptFrame {
	return ScriptFrame{
		CodeID{uint64(first) & (1<<runtimeShift - 1), uint32(second >> positionBits), first.Runtime()}, uint32(second) & MaxPosition,
	}
}

// NamedScriptFrame returns a script frame that has been named. Its Offset is an index among its stack's names.
func NamedScriptFrame(runtime, index int) Frame {
	return Frame(InScript)<<kindShift | Frame(runtime)<<runtimeShift | Frame(index)
}

// Runtime returns the number of the runtime that a script frame belongs to.
func (f Frame) Runtime() uint8 { return uint8(f>>runtimeShift) % MaxRuntimes }

// Run is the script frames, leaf first, that one native frame of an interpreter runs.
type Run struct {
	Frames []ScriptFrame
	// Anchor is an address within that native frame, or zero if the interpreter keeps nothing there.
	Anchor uint64
	// Elided, unless zero, is how many of the frames come before the gap in a very deep chain, plus one.
	Elided int
}

// Chain is the runs that one interpreter keeps beside a native stack, leaf first.
type Chain struct {
	Runs []Run
	// Broken says that it could not be followed to its end.
	Broken bool
}

// Instance is a runtime's file as one process has loaded it.
type Instance struct {
	// File is zero if the process has no such runtime.
	File FileID
	// Bias plus an address that the file states is an address in the process.
	Bias uint64
}

// Script is what comes with a stack that has script frames.
type Script struct {
	// Instances and Chains are indexed by a runtime's number.
	Instances []Instance
	Chains    []Chain
	// Pointers has the low half of the stack pointer for each of the stack's frames, if there is a chain. It is right
	// from the first frame in an interpreter's file on.
	Pointers []uint32
	// Code has the bytes that name the code objects which are new.
	Code Copies
}
