package variables

import (
	"debug/dwarf"
	"encoding/binary"
	"errors"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

// DWARF's numbers for the vector and x87 registers, and where the XSAVE area keeps them.
const (
	firstXMM, firstX87, afterX87 = 17, 33, 41
	slotSize                     = 16
	x87Offset, xmmOffset         = 32, 160
	legacySize                   = 512
	upperHalvesOffset            = 576
	// contextVectors is where a signal's ucontext points to the interrupted code's area.
	contextVectors = 224
)

// errOptimisedOut is for a value that the program no longer holds anywhere.
var errOptimisedOut = errors.New("optimised out")

// thread lasts for one Fill.
type thread struct {
	*Reader
	frames  []stack.Frame
	vectors []byte
	// activations has an entry for each frame, made when a variable or a callee first needs it.
	activations []*activation
	// nesting counts the evaluations that wait for an entry value.
	nesting int
}

// activation is a call of a function that DWARF describes. One that ended in a tail call has no frame.
type activation struct {
	*thread
	function *function
	bias     uint64

	frame *stack.Frame
	index int
	place *place

	// caller and site are how the function was entered, once sought. They stay nil if that is not certain.
	sought      bool
	caller      *activation
	site        *callSite
	entryValues map[*argument]outcome
}

type outcome struct {
	value uint64
	err   error
}

// activation returns nil for a frame that no DWARF describes.
func (t *thread) activation(i int) *activation {
	if i >= len(t.frames) {
		return nil
	}
	frame := &t.frames[i]
	if t.activations[i] == nil && frame.Haskell == nil && !frame.Signal {
		if module, bias := t.ModuleAt(frame.Site()); module != nil {
			if p := module.placeAt(frame.Site() - bias); p != nil {
				t.activations[i] = &activation{thread: t, function: p.function, bias: bias, frame: frame, index: i, place: p}
			}
		}
	}
	return t.activations[i]
}

// interrupted reports whether all of a frame's registers were captured, by us or for a signal handler.
func (t *thread) interrupted(i int) bool { return i == 0 || t.frames[i-1].Signal }

// register returns a register's bytes. Unless the compiler vouches for it, a call has destroyed a scratch register.
func (a *activation) register(number uint64, vouched bool) ([]byte, error) {
	const maxCallees = 16
	// Go's functions preserve no register, and its tables don't say so.
	if a.frame == nil || a.function.unit.language == languageGo && !a.interrupted(a.index) && number != uint64(stack.RSP) {
		return nil, errOptimisedOut
	}
	for i := a.index; ; i-- {
		if value, known := a.frames[i].Registers.Get(stack.Register(min(number, firstXMM))); known {
			return binary.LittleEndian.AppendUint64(nil, value), nil
		}
		if a.interrupted(i) {
			return a.wideRegister(i, number)
		}
		// GCC keeps a value in a scratch register across a call if it can see that the callee leaves it alone.
		callee := a.activation(i - 1)
		if !vouched || isPreserved(number) || callee == nil || callee.function.module != a.function.module || a.index-i > maxCallees {
			return nil, errOptimisedOut
		}
	}
}

func isPreserved(number uint64) bool {
	return number == uint64(stack.RBX) || number == uint64(stack.RBP) || number >= uint64(stack.R12) && number <= uint64(stack.R15)
}

// wideRegister returns a vector or x87 register of an interrupted frame. Below a signal's frame, the handler's context
// has them.
func (t *thread) wideRegister(frame int, number uint64) ([]byte, error) {
	area := t.vectors
	if frame > 0 {
		area = make([]byte, legacySize)
		if t.Read(t.frames[frame-1].SP+contextVectors, area[:8]) != nil || t.Read(binary.LittleEndian.Uint64(area), area) != nil {
			area = nil
		}
	}
	switch {
	case len(area) < legacySize || number < firstXMM || number >= afterX87:
		return nil, dwarfexpr.ErrUnavailable
	case number >= firstX87:
		return area[x87Offset+slotSize*(number-firstX87):][:slotSize], nil
	}
	slot := slotSize * int(number-firstXMM)
	value := area[xmmOffset+slot:][:slotSize:slotSize]
	if upper := upperHalvesOffset + slot; upper+slotSize <= len(area) {
		value = append(value, area[upper:][:slotSize]...)
	}
	return value, nil
}

// context evaluates expressions from the unit of an entry in this activation.
func (a *activation) context(unit debuginfo.Entry, vouched bool) *dwarfexpr.Context {
	return &dwarfexpr.Context{
		Bias: a.bias, Memory: a.Read, CFA: a.cfa, FrameBase: a.frameBase, TLS: a.threadLocal, EntryValue: a.entryValue,
		Register: func(number uint64) (uint64, error) {
			value, err := a.register(number, vouched)
			return littleEndian(value), err
		},
		Parameter: func(offset uint64) (uint64, error) {
			parameter, ok := unit.InUnit(offset)
			if !ok {
				return 0, dwarfexpr.ErrUnavailable
			}
			return a.passed(func(given *argument) bool { return given.parameter == parameter.Key() })
		},
		Indexed: func(index uint64) (uint64, error) {
			if address, ok := unit.IndexedAddress(index); ok {
				return address, nil
			}
			return 0, dwarfexpr.ErrUnavailable
		},
		BaseType: func(offset uint64) (dwarfexpr.Type, error) {
			e, ok := unit.InUnit(offset)
			if !ok {
				return dwarfexpr.Type{}, dwarfexpr.ErrUnavailable
			}
			t := a.function.module.typeAt(e, 0)
			return dwarfexpr.Type{Size: int(t.size), Signed: t.signed, Float: t.kind == stack.FloatValue}, nil
		},
	}
}

func (a *activation) cfa() (uint64, error) {
	if a.frame == nil || a.frame.CFA == 0 {
		return 0, dwarfexpr.ErrUnavailable
	}
	// Where Go's runtime has changed stacks, the caller's frame doesn't border on this one.
	if a.frame.Method == stack.ByGoRuntime {
		return 0, dwarfexpr.ErrUnavailable
	}
	return a.frame.CFA, nil
}

func (a *activation) frameBase() (uint64, error) {
	if a.frame == nil {
		return 0, errOptimisedOut
	}
	context := a.context(a.function.entry, false)
	context.FrameBase = nil
	base, err := dwarfexpr.Value(a.function.entry.Value(dwarf.AttrFrameBase).LocationAt(a.frame.Site()-a.bias), context)
	// In a prologue or an epilogue, rbp is the caller's.
	if err == nil && a.frame.Exact && a.frame.CFA != 0 && (base < a.frame.SP || base > a.frame.CFA) {
		return 0, dwarfexpr.ErrUnavailable
	}
	return base, err
}

func (a *activation) threadLocal(offset uint64) (uint64, error) {
	below, ok := a.function.module.threadLocal(offset)
	if pointer := a.frames[0].Registers.FSBase; ok && pointer != 0 {
		return pointer - below, nil
	}
	return 0, dwarfexpr.ErrUnavailable
}
