package inspect

import (
	"encoding/binary"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes/golang"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

const (
	// maxPatterns bounds the models that one goroutine is held against, and maxShapes the shapes that have any.
	maxPatterns, maxShapes = 32, 1 << 16
	// maxPatternFrames bounds the frames that are walked for patterns, which lengthens the pause.
	maxPatternFrames = 1 << 17
)

// models finds the goroutines whose stacks need be neither kept nor walked, since another's has the same calls.
//
// A walk depends on nothing but its registers and the words that it reads. So if one has read only its own stack, it
// holds for any stack that has the same words in those places, where a pointer into the stack counts by its offset.
type models struct {
	*space
	all      []golang.Goroutine
	patterns map[shape][]pattern
	// room is how many more frames may be walked.
	room    int
	scratch []stack.Frame
	// free is the rest of the block that stacks are copied to.
	free []byte
}

// shape is what a goroutine must have in common with its model, apart from the words of its stack.
type shape struct {
	state, waitReason string
	goPC, startPC, pc uint64
	size              int
}

// pattern says which words of a model's stack its walk reads. That is found out when a second goroutine has its shape.
type pattern struct {
	model  int
	walked bool
	// offsets is nil if the walk holds for no other stack.
	offsets []int
}

func newModels(s *space) *models {
	return &models{space: s, patterns: map[shape][]pattern{}, room: maxPatternFrames}
}

// choose returns the index of a goroutine's model, which may be a new copy of itself.
func (m *models) choose(g *golang.Goroutine) int {
	if !m.options.ShareFrames || g.OnThread || g.Locked || g.Stale || g.Cut || len(g.Stack) == 0 {
		return m.keep(g)
	}
	key := shape{g.State, g.WaitReason, g.GoPC, g.StartPC, g.PC, len(g.Stack)}
	patterns := m.patterns[key]
	for i := range patterns {
		p := &patterns[i]
		if !p.walked {
			p.walked, p.offsets = true, m.offsetsRead(&m.all[p.model])
		}
		if p.offsets != nil && walksAlike(g, &m.all[p.model], p.offsets) {
			return p.model
		}
	}
	if len(patterns) < maxPatterns && len(m.patterns) < maxShapes && m.room > 0 {
		m.patterns[key] = append(patterns, pattern{model: len(m.all)})
	}
	return m.keep(g)
}

func (m *models) keep(g *golang.Goroutine) int {
	const block = 256 << 10
	size := len(g.Stack)
	if size > len(m.free) {
		m.free = make([]byte, max(size, block))
	}
	model := *g
	model.Stack, m.free = m.free[:size:size], m.free[size:]
	copy(model.Stack, g.Stack)
	if len(m.all) == cap(m.all) { // append would copy a long list five times over
		m.all = slices.Grow(m.all, len(m.all))
	}
	m.all = append(m.all, model)
	return len(m.all) - 1
}

// walksAlike reports whether a goroutine has its model's words at some offsets, and its rbp. The two must have one shape,
// so that their stacks are of one size.
func walksAlike(g, model *golang.Goroutine, offsets []int) bool {
	matches := func(word, inModel uint64) bool {
		if inModel >= model.SP && inModel <= model.High {
			return word-g.SP == inModel-model.SP
		}
		return word == inModel
	}
	for _, at := range offsets {
		if !matches(binary.LittleEndian.Uint64(g.Stack[at:]), binary.LittleEndian.Uint64(model.Stack[at:])) {
			return false
		}
	}
	return matches(g.BP, model.BP)
}

// offsetsRead returns where in its stack a goroutine's walk reads, or nil if it is incomplete or reads elsewhere.
func (m *models) offsetsRead(g *golang.Goroutine) []int {
	if m.room <= 0 {
		return nil
	}
	memory := &watchedStack{code: m.space, of: g, offsets: []int{}}
	backtrace := walkGoroutine(g, memory, unwind.Options{Cache: &m.rows, Frames: m.scratch, MaxFrames: m.room})
	m.scratch, m.room = backtrace.Frames, m.room-len(backtrace.Frames)
	if backtrace.Incomplete != "" || memory.strayed {
		return nil
	}
	return memory.offsets
}

// watchedStack is an address space with no data but one goroutine's stack. It notes what is read.
type watchedStack struct {
	code    *space
	of      *golang.Goroutine
	offsets []int
	strayed bool
}

func (w *watchedStack) Code(address uint64) (unwind.Mapping, bool) {
	mapping, ok := w.code.Code(address)
	// Code that no file backs is stepped with what its runtime has written, which is not to be had here.
	w.strayed = w.strayed || ok && mapping.Tables == nil
	return mapping, ok
}

func (w *watchedStack) Read(address uint64, into []byte) error {
	at, size := address-w.of.SP, uint64(len(w.of.Stack))
	if len(into) != wordSize || at >= size || size-at < wordSize {
		w.strayed = true
		return unwind.ErrNotCopied
	}
	w.offsets = append(w.offsets, int(at))
	copy(into, w.of.Stack[at:])
	return nil
}
