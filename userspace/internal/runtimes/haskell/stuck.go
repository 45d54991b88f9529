package haskell

// A thread is stuck if no thread that can run, and no part of the runtime, can reach what it waits on. The search
// marks the heap much as the collector does, with two differences:
//
//   - It is conservative. Each word of an object or a root that could be a pointer counts as one, and a weak pointer
//     counts as a strong one. A mistake can only hide a stuck thread.
//   - Holding a thread does not keep it alive, since a ThreadId can do no more than throw to it. Only the runtime's
//     own records wake a thread: the queues of MVars, TVars and thunks, and messages. All of them are primitives.
//
// So it also finds the deadlocks that the runtime leaves alone because a supervisor has the threads' ids.

const (
	blockSize = 4096
	// userEnd leaves out the kernel's vsyscall page, which is code that cannot be read.
	userEnd = 1 << 63
	// threadWords covers the pointers of a thread in every version, and no more than the smallest thread.
	threadWords = 14
	// lockedWords covers any closure that a thread can lock, which hides its type.
	lockedWords = 5
	// scansPerWord bounds the work that stale words, which may lead to any size, can cause.
	scansPerWord = 8
)

// Range is memory from Start up to End.
type Range struct{ Start, End uint64 }

// Roots is all that can point into the heap from outside.
type Roots struct {
	// Data is static and allocated memory of C, with the static closures and the table of stable pointers.
	Data []Range
	// Stacks are the used parts of the OS threads' stacks, and Registers those threads' registers.
	Stacks    []Range
	Registers []uint64
	// Building are the registers of code that may be halfway through making a closure, such as Hp.
	Building []uint64
}

// CanFindStuck reports whether the layouts of all closures are known for the runtime.
func (b *Build) CanFindStuck() bool { return b.atLeast(8, 10) && !b.atLeast(9, 15) && b.Way != "" }

// FindStuck sets Stuck in the threads that only an exception can wake. Memory must hold the whole heap, which ends at
// heapEnd, and the roots, as they were at one instant outside a collection. Threads must be all that there were.
// If any of it cannot be read, it sets nothing.
func (b *Build) FindStuck(memory Memory, heapEnd uint64, roots Roots, threads []*Thread) error {
	m := marker{reader: reader{memory: memory}, end: heapEnd, layouts: map[uint64]shape{}}
	m.marks = make([]uint64, m.words()/64+1)
	if b.Has("p") {
		m.header = profilingHeader
	}
	for _, t := range threads {
		if t.Current {
			// Its saved top is stale.
			m.scan(Range{t.chunk.start, t.chunk.end}, false)
		}
		if t.Current || !t.mayBeStuck() {
			m.reach(t.Thread, true)
		}
	}
	for _, data := range roots.Data {
		m.scan(data, false)
	}
	// Code that is halfway through waking a thread has it here.
	for _, frames := range roots.Stacks {
		m.scan(frames, true)
	}
	for _, value := range roots.Registers {
		m.reach(value, true)
	}
	for _, value := range roots.Building {
		if value < HeapStart || value >= heapEnd {
			continue
		}
		m.scan(Range{max(value-blockSize, HeapStart), min(value+blockSize, heapEnd)}, false)
		// A new chunk gets its frames before its top is set.
		if chunk := value &^ pointerTag; m.shapeOf(chunk).closure == stackObject {
			m.scan(Range{chunk, min(chunk+m.header+chunkFrames+m.halfAt(chunk+m.header+chunkWords)*word, heapEnd)}, false)
		}
	}
	for len(m.pending) > 0 && m.err == nil {
		closure := m.pending[len(m.pending)-1]
		m.pending = m.pending[:len(m.pending)-1]
		m.visit(closure)
	}
	for _, t := range threads {
		t.Stuck = m.err == nil && t.mayBeStuck() && t.Thread >= HeapStart && t.Thread < heapEnd && !m.isMarked(t.Thread)
	}
	return m.err
}

func (t *Thread) mayBeStuck() bool {
	return t.queued && (t.Wait == TakeMVar || t.Wait == PutMVar || t.Wait == ReadMVar || t.Wait == STM || t.Wait == BlackHole)
}

// shape is what an info table says of its closures. The zero value stands for a word that is no info pointer.
type shape struct {
	closure closureType
	// words is the size of the payload, for the types that state it here.
	words uint64
}

type marker struct {
	reader
	header, end, scanned uint64
	// marks has a bit for each word of the heap, and pending the marked closures that have not been visited.
	marks   []uint64
	pending []uint64
	layouts map[uint64]shape
}

func (m *marker) words() uint64 { return (m.end - HeapStart) / word }

func (m *marker) isMarked(closure uint64) bool {
	index := (closure - HeapStart) / word
	return m.marks[index/64]&(1<<(index%64)) != 0
}

// reach marks what a word may point to. It passes over a thread unless the word's holder wakes threads.
func (m *marker) reach(pointer uint64, wakes bool) {
	closure := pointer &^ pointerTag
	if closure < HeapStart || closure >= m.end || m.isMarked(closure) {
		return
	}
	if kind := m.shapeOf(closure).closure; kind != 0 && (wakes || kind != threadObject) {
		index := (closure - HeapStart) / word
		m.marks[index/64] |= 1 << (index % 64)
		m.pending = append(m.pending, closure)
	}
}

func (m *marker) scan(words Range, wakes bool) {
	for at := words.Start &^ pointerTag; at+word <= words.End && m.err == nil; at += word {
		if InHeap(at) {
			m.scanned++
			m.require(m.scanned < scansPerWord*m.words())
		}
		m.reach(m.word(at), wakes)
	}
}

func (m *marker) shapeOf(closure uint64) shape {
	info := m.word(closure)
	known, cached := m.layouts[info]
	if !cached && info < userEnd && m.memory.Executable(info) && m.memory.Executable(info-infoLayout) {
		counts := m.word(info - infoLayout)
		if known = (shape{m.infoType(info), counts&(1<<32-1) + counts>>32}); known.closure > annotationFrame {
			known = shape{}
		}
		m.layouts[info] = known
	}
	return known
}

// visit scans a closure. One that a stale word led to may state any size, so the scan is cut at the end of the heap.
func (m *marker) visit(closure uint64) {
	const maxFixedWords = 1 << 20
	payload, shape := closure+m.header+word, m.shapeOf(closure)
	field := func(i uint64) uint64 {
		if payload+(i+1)*word > m.end {
			return 0
		}
		return min(m.word(payload+i*word), heapSize<<8)
	}
	words := min(shape.words, maxFixedWords)
	switch kind := shape.closure; {
	case kind == byteArray, kind.isFrame():
		return
	case kind == selectorThunk:
		words = 2
	case kind >= firstThunk && kind < selectorThunk:
		words++ // for the result
	case kind == partialApplication:
		words = 2 + m.halfAt(payload+word/2)
	case kind == application:
		words = 3 + m.halfAt(payload+word+word/2)
	case kind == suspendedStack, kind == continuation:
		// They differ in where the size is: after the result, or after two info pointers.
		words = 3 + field(1)
		if kind == continuation {
			words = 3 + field(2)
		}
	case kind >= firstArray && kind <= lastArray:
		words = 2 + field(0)
	case kind >= firstSmallArray && kind <= lastSmallArray:
		words = 1 + field(0)
	case kind == logChunk:
		words = 2 + 4*logCapacity
	case kind == threadObject:
		words = threadWords
	case kind == stackObject:
		frames := payload + chunkFrames - word
		m.scan(Range{max(field(1), frames), min(frames+m.halfAt(payload)*word, m.end)}, false)
		return
	case kind == lockedClosure:
		words = lockedWords
	}
	wakes := shape.closure == primitive || shape.closure == mutablePrimitive || shape.closure == lockedClosure
	m.scan(Range{payload, min(payload+max(words, 1)*word, m.end)}, wakes)
}

// halfAt reads a 32-bit field, which is zero past the end of the heap.
func (m *marker) halfAt(address uint64) uint64 {
	if address+word/2 > m.end {
		return 0
	}
	return uint64(uint32(m.word(address&^pointerTag) >> (address % word * 8)))
}
