package haskell

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// heapSize is how much address space the runtime reserves.
	heapSize = 1 << 40
	// maxStackCopy bounds what is copied of one thread's stack, and maxSnapshot what is kept of all threads.
	maxStackCopy = 32 << 20
	maxSnapshot  = 256 << 20
	slabSize     = 256 << 10
)

var errNotInSnapshot = errors.New("not in the copy of the Haskell stacks")

// InHeap reports whether an address is one of those that the runtime reserves for its heap.
func InHeap(address uint64) bool { return address-HeapStart < heapSize }

// Snapshot is the threads of a process at one instant. Of the heap it holds only the used part of each stack and the
// headers that frames refer to, a few hundred bytes for a thread, so the stacks can be walked once the process runs again.
type Snapshot struct {
	// Memory serves what lies outside the heap. It must keep what it has given, as info tables are read again.
	Memory
	// Threads are in no order.
	Threads []*Thread

	// pieces are sorted by the first Read. Their data lies in slabs, of which slab is the unused rest.
	pieces []piece
	sorted bool
	last   piece
	slab   []byte
	size   uint64
}

type piece struct {
	address uint64
	data    []byte
}

// Read implements Memory.
func (s *Snapshot) Read(address uint64, into []byte) error {
	if !InHeap(address) {
		return s.Memory.Read(address, into)
	}
	if !s.sorted {
		slices.SortFunc(s.pieces, func(a, b piece) int { return cmp.Compare(a.address, b.address) })
		s.sorted = true
	}
	if address-s.last.address >= uint64(len(s.last.data)) {
		after, _ := slices.BinarySearchFunc(s.pieces, address+1, func(p piece, at uint64) int { return cmp.Compare(p.address, at) })
		if after == 0 {
			return errNotInSnapshot
		}
		s.last = s.pieces[after-1]
	}
	if offset := address - s.last.address; offset > uint64(len(s.last.data)) || copy(into, s.last.data[offset:]) < len(into) {
		return errNotInSnapshot
	}
	return nil
}

// keep copies a range of the process, and returns nil if it cannot.
func (s *Snapshot) keep(address, size uint64) []byte {
	const overhead = 32
	if size > uint64(len(s.slab)) {
		s.slab = make([]byte, max(size, slabSize))
	}
	data := s.slab[:size:size]
	if size == 0 || s.Memory.Read(address, data) != nil {
		return nil
	}
	s.slab, s.size = s.slab[size:], s.size+size+overhead
	if len(s.pieces) == cap(s.pieces) { // append would copy a long list five times over
		s.pieces = slices.Grow(s.pieces, len(s.pieces))
	}
	s.pieces = append(s.pieces, piece{address, data})
	return data
}

// copyStack keeps the chunks of a thread's stack. It stops silently at anything odd, which the walk will meet again.
func (l *lister) copyStack(thread *Thread) {
	var cycle runtimes.CycleFinder
	for at, room := thread.Position, uint64(maxStackCopy); l.err == nil; {
		size := at.chunk.end - at.sp
		if size > room || l.snapshot.size > maxSnapshot {
			thread.cut = true
			return
		}
		room -= size
		next := l.keepReferents(at, l.snapshot.keep(at.sp, size))
		if next == 0 || cycle.Meets(next) {
			return
		}
		l.snapshot.keep(next+at.header+chunkWords, chunkFrames-chunkWords)
		at.chunk = l.chunk(next, at.header)
		at.sp = at.chunk.sp
	}
}

// keepReferents hops over the frames of a chunk to keep the headers of the closures that they refer to, which a
// collection would move. It returns the next chunk, or zero.
func (l *lister) keepReferents(at Position, frames []byte) (next uint64) {
	for len(frames) >= word {
		closure, words := l.frameSize(binary.LittleEndian.Uint64(frames), at)
		if closure == 0 || words == 0 || words > uint64(len(frames))/word {
			return 0
		}
		referent := l.referent(closure, at, at.sp+words*word)
		if referent != 0 {
			_ = l.attempt(func() { l.keepHeader(referent) })
		}
		switch closure {
		case retBCO:
			l.snapshot.keep(referent+at.header+bcoBitmap, word)
		case underflowFrame:
			return referent
		}
		frames, at.sp = frames[words*word:], at.sp+words*word
	}
	return 0
}

// keepHeader keeps what Closure reads.
func (l *lister) keepHeader(closure uint64) {
	closure &^= pointerTag
	// Many threads refer to one closure. One that has dropped out of this cache is kept again, which does no harm.
	recent := &l.keptHeaders[closure/word%uint64(len(l.keptHeaders))]
	if *recent == closure {
		return
	}
	*recent = closure
	l.snapshot.keep(closure, word)
	if newest := l.newest(closure); newest != closure {
		l.snapshot.keep(newest, word)
	}
	l.typeOf(closure) // so that Snapshot.Memory keeps the info table
}

// Backtrace walks a thread of a snapshot, given a walker over that snapshot. Frames is storage to reuse.
func (t *Thread) Backtrace(walker *Walker, frames []stack.Frame, limit int) (backtrace stack.Backtrace) {
	var err error
	switch backtrace.Frames, err = walker.appendFrames(frames[:0], t.Position, limit); {
	case t.cut && errors.Is(err, errNotInSnapshot):
		backtrace.Incomplete = stack.TooDeep
	case err != nil:
		backtrace.Incomplete = reasonOf(err)
	}
	return backtrace
}

// IsLink reports whether a frame only joins two chunks of a stack.
func IsLink(frame *stack.Frame) bool {
	return frame.Haskell != nil && frame.Haskell.Closure == underflowFrame.String()
}
