package v8

import (
	"encoding/binary"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// largestFrame is V8_LARGEST_FRAME.
const largestFrame = 64 << 20

// frame is the words around a frame pointer. In one that runs no JavaScript function, context is an even marker.
type frame struct {
	fp                                          uint64
	bytecodeOffset, bytecode, function, context uint64
	callerFP, returnAddress                     uint64
}

// function is what a frame says that it runs.
type function struct {
	shared
	context uint64
	// isLate says that it was read after the sample. It may have moved, and another have taken its address.
	isLate bool
}

type stepper struct {
	runtimes.Walk
	in *runtimes.Instance
	*build
	// These keep a recursion from reading the same objects again. An entry may be nil.
	functions map[uint64]*function
	codes     map[uint64]*compiled
	// isGuess says that the next site was taken from the top of the stack.
	isGuess bool
}

func (w *stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion == runtimes.Deferred || !w.findInstance() {
		return "", false
	}
	current := *w.last()
	isBuiltin, isOwn := w.classify(current.Site())
	if !isOwn {
		return "", false
	}
	var slot uint64
	if current.Exact {
		slot = w.returnSlot(&current)
	}
	f, failure := w.loadFrame(&current)
	if failure != "" && slot == 0 {
		// Another JIT's code need not keep frame pointers.
		return failure, isBuiltin
	}
	w.last().Method = stack.ByRuntime
	isShown := false
	if current.Exact {
		if slot, isShown = w.stepLeaf(&current, &f, slot, isBuiltin); slot != 0 {
			return w.returnThrough(slot, f.fp, 0), true
		}
	}
	site := current.Site()
	if isBuiltin || isShown {
		site = 0
	}
	if named, ok := w.identify(&f, site); ok {
		if isShown {
			*w.Frames() = append(*w.Frames(), *w.last())
		}
		w.name(named)
	}
	w.isGuess = false
	return w.returnThrough(f.fp+word, f.callerFP, f.fp), true
}

func (w *stepper) findInstance() bool {
	if w.in == nil {
		if w.in = w.Instance(name); w.in == nil {
			return false
		}
		w.build, w.functions, w.codes = w.in.Build.(*build), map[uint64]*function{}, map[uint64]*compiled{}
	}
	return true
}

func (w *stepper) last() *stack.Frame { return &(*w.Frames())[len(*w.Frames())-1] }

func (w *stepper) name(named source.ScriptFrame) {
	named.Runtime = uint8(w.in.Number)
	w.last().Runtime, w.last().Location = name, w.in.Locate(named)
}

// classify goes by the offset in the file, since V8 may map its builtins a second time.
func (w *stepper) classify(site uint64) (isBuiltin, isOwn bool) {
	tables, offset := w.FileAt(site)
	if tables == nil {
		return false, w.Executable(site)
	}
	own, _ := w.file.Tables()
	isBuiltin = tables == own && w.isBuiltin(offset)
	return isBuiltin, isBuiltin
}

// loadFrame reads the words around rbp. Those below rsp have yet to be written, and are left zero.
func (w *stepper) loadFrame(current *stack.Frame) (f frame, failure stack.Reason) {
	fp, known := current.Registers.Get(stack.RBP)
	if f.fp = fp; !known || fp < current.SP || fp-current.SP > largestFrame || fp%word != 0 {
		return f, stack.BadScriptStack
	}
	var bytes [7 * word]byte
	first := fp - 5*word
	from := max(first, current.SP+(fp-current.SP)%word)
	if err := w.Read(from, bytes[from-first:]); err != nil {
		if failure = w.ReadFailure(err); failure == "" {
			failure = stack.BadScriptStack
		}
		return f, failure
	}
	at := func(i int) uint64 { return binary.LittleEndian.Uint64(bytes[i*word:]) }
	return frame{fp, at(0), at(1), at(3), at(4), at(5), at(6)}, ""
}

func (w *stepper) returnThrough(slot, fp, savedAt uint64) stack.Reason {
	address, failure := w.Word(slot)
	if failure != "" {
		return failure
	}
	w.last().CFA = slot + word
	w.NewCaller()
	w.SetCaller(stack.RIP, address, slot)
	w.SetCaller(stack.RSP, slot+word, 0)
	w.SetCaller(stack.RBP, fp, savedAt)
	return w.CheckCaller(false)
}

// returnSlot says where the return address is, if the next instruction enters or leaves a frame.
func (w *stepper) returnSlot(current *stack.Frame) uint64 {
	const ret, retAndPop, push, move = 0xc3, 0xc2, "\x55", "\x48\x89\xe5"
	var next [4]byte
	switch {
	case w.Read(current.PC, next[:]) != nil && w.in.Memory.Read(current.PC, next[:]) != nil:
	case next[0] == ret || next[0] == retAndPop || string(next[:]) == push+move:
		return current.SP
	case strings.HasPrefix(string(next[:]), move):
		return current.SP + word
	}
	return 0
}

// stepLeaf is v8_step_leaf. It returns where the return address is, or zero if the frame at rbp is to be stepped next,
// and whether the leaf is a frame apart from that one.
func (w *stepper) stepLeaf(current *stack.Frame, f *frame, slot uint64, isBuiltin bool) (_ uint64, isShown bool) {
	var code *compiled
	if !isBuiltin && f.returnAddress != 0 && f.context != uint64(w.WasmMarker) {
		code = w.codeAt(current.PC)
	}
	running := w.functionOf(f)
	if slot == 0 && (w.owns(code, running) || code == nil && !isBuiltin && !isObject(f.context)) {
		return 0, false
	}
	// Nothing bears out code that is read late and has no frame.
	if code != nil && code.kind > w.BaselineKind && w.isOfThisMoment(code.header) {
		w.name(code.at(current.PC))
	}
	if slot != 0 || f.fp-current.SP < 2*word || code == nil && (running == nil || running.isBuiltin() || f.bytecode == running.data) {
		return slot, true
	}
	caller, _ := w.Word(current.SP)
	if inBuiltin, isOwn := w.classify(caller - 1); !isOwn || code == nil && inBuiltin {
		return 0, true
	}
	w.isGuess = true
	return current.SP, true
}

// isOfThisMoment holds for the heap of a process that stands still, and not beside a copy of a stack.
func (w *stepper) isOfThisMoment(address uint64) bool {
	_, failure := w.Word(address)
	return failure == ""
}

// codeAt returns nil, or the JavaScript function's code that holds a site.
func (w *stepper) codeAt(site uint64) *compiled {
	code, known := w.codes[site]
	if !known {
		if code = w.heap(w.in.Memory).findCode(site); code != nil && code.kind < w.BaselineKind {
			code = nil
		}
		w.codes[site] = code
	}
	return code
}

func (w *stepper) functionOf(f *frame) *function {
	if !isObject(f.context) || !isObject(f.function) {
		return nil
	}
	running, known := w.functions[f.function]
	if !known {
		h := w.heap(w.in.Memory)
		running = &function{h.openShared(h.field(f.function, w.FunctionShared)), h.field(f.function, w.functionContext), !w.isOfThisMoment(f.function - 1)}
		if h.Err != nil {
			running = nil
		}
		w.functions[f.function] = running
	}
	return running
}

func (w *stepper) owns(code *compiled, running *function) bool {
	return code != nil && running != nil && (code.object == running.data || code.shared == running.object)
}

// identify is v8_identify. What is read late needs two witnesses that agree: the frame's function, and its code.
func (w *stepper) identify(f *frame, site uint64) (source.ScriptFrame, bool) {
	if site != 0 && f.context == uint64(w.RegExpMarker) {
		return source.ScriptFrame{CodeID: source.CodeID{Address: regExpID}}, true
	}
	if noted, ok := w.in.Noted[f.fp]; ok {
		return noted, true
	}
	running := w.functionOf(f)
	if running == nil {
		return source.ScriptFrame{}, false
	}
	var code *compiled
	if site != 0 {
		code = w.codeAt(site)
	}
	switch {
	case code != nil && code.kind > w.BaselineKind && (w.owns(code, running) || !w.isGuess && !running.isLate):
		return code.at(site), true
	case w.owns(code, running):
		return running.at(inBaseline | (site - code.start)), true
	case running.isBuiltin():
		return running.at(0), !running.isLate || f.context == running.context
	case uint32(f.bytecodeOffset) == 0 && w.holdsBytecode(f, running):
		return running.at(f.bytecodeOffset >> 32 & (inBaseline - 1)), true
	}
	return running.at(0), !running.isLate || w.holdsBytecode(f, running)
}

// holdsBytecode looks through the baseline code that a function may have been given since it was called.
func (w *stepper) holdsBytecode(f *frame, running *function) bool {
	return isObject(f.bytecode) && (f.bytecode == running.data || f.bytecode == w.heap(w.in.Memory).field(running.data, w.CodeData))
}
