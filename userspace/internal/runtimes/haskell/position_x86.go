package haskell

import "github.com/stackweave/stackweave/userspace/stack"

const (
	// maxForeignCalls bounds the search among the threads that are in safe calls on one capability.
	maxForeignCalls = 8192
	// entryWords, from the top of the spill space on, are searched for the capability.
	entryWords    = 25
	maxChunkWords = 1 << 27
)

// chunk is one piece of a Haskell stack. Its saved sp is stale while the thread runs.
type chunk struct{ start, end, sp uint64 }

func (c chunk) holds(sp uint64) bool { return sp >= c.start && sp < c.end && sp%word == 0 }

// Position is the top of a Haskell thread's stack.
type Position struct {
	// Thread is the address of the thread, or zero while it is neither running nor in a foreign call.
	Thread uint64
	header uint64
	chunk  chunk
	sp     uint64
	// midway is set where sp may point a little below the top frame, as it can between any two instructions.
	midway bool
	// costCentres is the capability's cost-centre stack. If it is zero, the thread holds its own.
	costCentres uint64
}

// isProfiling reports whether the program was built for profiling.
func (p *Position) isProfiling() bool { return p.header != 0 }

// Walker walks the Haskell stacks under one OS thread, innermost first: there is one more for each callback.
type Walker struct {
	reader
	fsBase uint64
	nested bool
	// call is the suspended call of the stack before.
	call    uint64
	layouts map[uint64]layout
}

// NewWalker returns a walker for the OS thread with the given thread pointer.
func NewWalker(memory Memory, fsBase uint64) *Walker {
	return &Walker{reader: reader{memory: memory}, fsBase: fsBase, layouts: map[uint64]layout{}}
}

// findTop finds the stack of the Haskell code that has the registers. Running is false if that code has called C.
func (w *Walker) findTop(entry *entryFrame, registers *stack.Registers, running bool) (position Position, err error) {
	defer func() { w.nested = true }()
	base, _ := registers.Get(stack.R13)
	if err = w.attempt(func() { position = w.topAt(base, registers, running) }); err == nil {
		return position, nil
	}
	// LLVM-built code may use r13 as scratch. The scheduler has the capability too, in a register or in its frame.
	for i := range uint64(entryWords) {
		if w.attempt(func() {
			position = w.topAt(w.word(entry.bottom+spillSpace+i*word)+capabilityBefore, registers, running)
		}) == nil {
			return position, nil
		}
	}
	return Position{}, err
}

// topAt is findTop for one guess at BaseReg.
func (w *Walker) topAt(base uint64, registers *stack.Registers, running bool) Position {
	capability, current := base-capabilityBefore, w.word(base+baseThread)
	position := Position{costCentres: w.word(base + baseCostCentres)}
	if position.costCentres != 0 {
		position.header = profilingHeader
	}
	position.sp, _ = registers.Get(stack.RBP)
	holding := !w.nested && (running || w.isOurs(w.word(base+baseRunningTask), capability))
	var loaded chunk
	hasThread := holding && current != 0 && w.attempt(func() {
		fields := current + position.header
		loaded = w.chunk(w.word(fields+threadChunk), position.header)
		w.require(w.word(fields+threadCapability) == capability || w.word(fields+threadCapability+word) == capability)
	}) == nil
	if hasThread && loaded.holds(position.sp) {
		position.Thread, position.chunk, position.midway = current, loaded, true
		return position
	}

	// In a safe call rbp is stale, since the collector moves small stacks. But on the way into the call and out of
	// it, the thread is not on the list, and then the registers are all there is.
	limit, _ := registers.Get(stack.R15)
	transitErr := w.attempt(func() {
		w.require(holding)
		address := limit - chunkLimit - position.header
		position.chunk = w.chunk(address, position.header)
		w.require(position.chunk.sp == position.sp && w.word(address)&moved == 0)
	})
	if call := w.suspendedCall(capability); call != 0 {
		suspended := w.parked(w.word(call+callThread), position.header)
		if w.err == nil && (transitErr != nil || suspended.chunk == position.chunk) {
			w.call = call
			return suspended
		}
	}
	switch {
	case transitErr == nil || w.err != nil:
	case hasThread && limit != loaded.start-chunkFrames+chunkLimit:
		// Neither register points at the running thread's chunk, so the runtime is about to load them from it.
		position.Thread, position.chunk, position.sp = current, loaded, loaded.sp
	default:
		w.err = transitErr
	}
	return position
}

// isOurs relies on a task's first field: its pthread in the threaded runtime, and its capability in the other.
func (w *Walker) isOurs(task, capability uint64) bool {
	if task == 0 {
		return false
	}
	first := w.word(task)
	return first == w.fsBase || first == capability
}

// suspendedCall returns this OS thread's newest safe call that has not been walked yet, or zero.
func (w *Walker) suspendedCall(capability uint64) uint64 {
	if w.call != 0 {
		outer := w.word(w.call + callOuter)
		w.require(w.word(outer+callCapability) == capability)
		return outer
	}
	call := w.word(capability + capabilityBefore + baseForeignCalls)
	for range maxForeignCalls {
		if call == 0 || !w.require(w.word(call+callCapability) == capability) {
			break
		}
		if w.isOurs(w.word(call+callTask), capability) {
			return call
		}
		call = w.word(call + callNext)
	}
	return 0
}

// parked returns the position of a thread that is not running.
func (r *reader) parked(thread, header uint64) Position {
	chunk := r.chunk(r.word(thread+header+threadChunk), header)
	return Position{Thread: thread, header: header, chunk: chunk, sp: chunk.sp}
}

func (r *reader) chunk(address, header uint64) chunk {
	fields := address + header
	words := uint64(uint32(r.word(fields + chunkWords)))
	c := chunk{start: fields + chunkFrames, end: fields + chunkFrames + words*word, sp: r.word(fields + chunkSP)}
	r.require(words <= maxChunkWords && c.sp >= c.start && c.sp <= c.end)
	return c
}
