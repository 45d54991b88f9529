package haskell

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// HeapStart is where the runtime reserves its heap.
const HeapStart = 0x4200000000

const (
	// The first megablock begins with its blocks' descriptors.
	firstBlock      = 4
	blocks          = 256
	descriptorSize  = 64
	blockGeneration = 32

	generationThreads = 104
	generationOlder   = 120
	generationSize    = 448 // at most
	maxGenerations    = 64

	// maxThreads bounds the list of threads.
	maxThreads = 1 << 22

	threadLink     = 8
	threadKilled   = 3
	threadComplete = 4
)

// Wait is what keeps a thread from running. It is empty for one that can run.
type Wait string

// The waits. In the threaded runtime, a thread in threadDelay or in I/O waits to take an MVar.
const (
	TakeMVar    Wait = "takeMVar"
	PutMVar     Wait = "putMVar"
	ReadMVar    Wait = "readMVar"
	BlackHole   Wait = "black hole"
	ReadFile    Wait = "read"
	WriteFile   Wait = "write"
	Delay       Wait = "threadDelay"
	STM         Wait = "STM"
	ForeignCall Wait = "foreign call"
	ThrowTo     Wait = "throwTo"
	Migration   Wait = "migration"
)

// waits is indexed by why_blocked.
var waits = [...]Wait{1: TakeMVar, 2: BlackHole, 3: ReadFile, 4: WriteFile, 5: Delay, 6: STM,
	10: ForeignCall, 11: ForeignCall, 12: ThrowTo, 13: Migration, 14: ReadMVar}

// Thread is a Haskell thread that has not ended.
type Thread struct {
	// Position is where the thread last stopped: it is stale for one that is running.
	Position
	// Current says that a capability has picked the thread to run.
	Current bool
	ID      uint64
	Label   string
	Wait    Wait
	// Object is the address of the MVar or the thunk that it waits for, or the file descriptor.
	Object uint64
	// Peer is the id of the thread that evaluates the thunk or is being thrown to, or zero.
	Peer uint64
	// TVars are those that a thread in STM waits on.
	TVars []TVar
	// CostCentres is shared between threads. It is set in a profiling build, innermost first.
	CostCentres []stack.CostCentre
	// Stuck is set by FindStuck.
	Stuck bool
	// queued says that its wait was read whole and has not been satisfied yet, and cut that its stack was too large to copy.
	queued, cut bool
}

// Snapshot copies the threads of a paused process. Bias is how far the runtime's file was moved when it was loaded.
// During a collection some may be missed. An error comes with the threads before it.
func (b *Build) Snapshot(memory Memory, bias uint64, collecting bool) (*Snapshot, error) {
	l := b.newLister(memory)
	l.snapshot, l.collecting = &Snapshot{Memory: memory}, collecting
	if b.labelTable != 0 {
		_ = l.attempt(func() { l.readLabels(l.word(b.labelTable+bias), maxTableBytes) }) // threads are of use without them
	}
	generation := l.youngest()
	if generation == 0 {
		return l.snapshot, errors.New("list Haskell threads: the heap cannot be read at its usual address")
	}
	for range maxGenerations {
		l.list(l.word(generation + generationThreads))
		// A collection moves the list to a later field, whose place depends on version and way.
		for field := generation + generationOlder + word; collecting && field < generation+generationSize; field += word {
			_ = l.attempt(func() { l.list(l.word(field)) })
		}
		older := l.word(generation + generationOlder)
		if older == generation {
			break
		}
		generation = older
	}
	l.dropRepeats()
	if l.err != nil {
		return l.snapshot, fmt.Errorf("list Haskell threads: %w", l.err)
	}
	return l.snapshot, nil
}

// lister reads the threads of one process. Where a method takes fields, that is a thread's address plus header.
type lister struct {
	*Walker
	// These depend on the build. ownLabels says that a thread points at its label, and otherwise labels has them by id.
	threaded, wideIDs, ownLabels bool
	labels                       map[uint64]string
	// header is profilingHeader or zero, and shift what version 9.10 adds to the later offsets in a thread.
	header, shift uint64

	// The rest serves Snapshot alone. addresses has the threads that were met, and seen the same during a collection.
	snapshot   *Snapshot
	collecting bool
	addresses  []uint64
	seen       map[uint64]bool
	// costCentres is indexed by the address of a cost-centre stack.
	costCentres map[uint64][]stack.CostCentre
	keptHeaders [256]uint64
}

func (b *Build) newLister(memory Memory) *lister {
	l := &lister{
		Walker: NewWalker(memory, 0), threaded: b.Has("thr"), wideIDs: b.atLeast(9, 0), ownLabels: b.atLeast(9, 6),
		seen: map[uint64]bool{}, costCentres: map[uint64][]stack.CostCentre{},
	}
	if b.Has("p") {
		l.header = profilingHeader
	}
	if b.atLeast(9, 10) {
		l.shift = word
	}
	return l
}

// youngest returns generation 0, to which the nursery's blocks belong.
func (l *lister) youngest() (generation uint64) {
	for block := uint64(firstBlock); block < blocks; block++ {
		if l.attempt(func() {
			generation = l.word(HeapStart + block*descriptorSize + blockGeneration)
			l.require(uint32(l.word(generation)) == 0 && l.word(generation+generationOlder) >= generation)
		}) == nil {
			return generation
		}
	}
	return 0
}

// linked gives the addresses of the threads on a generation's list, from one of them on.
func (l *lister) linked(address uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		var cycle runtimes.CycleFinder
		count := 0
		for at := l.newest(address); l.typeOf(at) == threadObject; at = l.newest(l.word(at + l.header + threadNext)) {
			if count++; !l.require(count <= maxThreads && !cycle.Meets(at)) || !yield(at) {
				return
			}
		}
	}
}

// list copies each thread as it comes to it. The collector lays a thread's stack and what it waits on out beside it,
// so this reads the heap once.
func (l *lister) list(first uint64) {
	for address := range l.linked(first) {
		// During a collection, the old list and the new one run into each other.
		if l.seen[address] || !l.require(len(l.addresses) < maxThreads) {
			return
		} else if l.collecting {
			l.seen[address] = true
		}
		l.addresses = append(l.addresses, address)
		// One damaged thread shows in its own stack, and does not hide the others.
		_ = l.attempt(func() { l.add(address) })
	}
}

// dropRepeats leaves each thread once, where damaged lists have led to some again.
func (l *lister) dropRepeats() {
	slices.Sort(l.addresses)
	if len(slices.Compact(l.addresses)) == len(l.addresses) {
		return
	}
	met := map[uint64]bool{}
	l.snapshot.Threads = slices.DeleteFunc(l.snapshot.Threads, func(t *Thread) (repeated bool) {
		repeated, met[t.Thread] = met[t.Thread], true
		return repeated
	})
}

func (l *lister) hasEnded(fields uint64) bool {
	state := uint16(l.word(fields + threadWhatNext))
	return state == threadKilled || state == threadComplete
}

func (l *lister) add(address uint64) {
	fields := address + l.header
	if l.hasEnded(fields) {
		return
	}
	thread := &Thread{ID: l.idOf(address)}
	if l.attempt(func() { l.describeWait(thread, fields) }) != nil {
		thread.queued = false
	}
	// Texts count as part of the snapshot, since any number of threads can point at the same long ones.
	hasRoom := l.snapshot.size <= maxSnapshot
	if hasRoom {
		_ = l.attempt(func() { thread.Label = l.labelOf(thread.ID, fields) })
		l.snapshot.size += uint64(len(thread.Label))
	}
	_ = l.attempt(func() {
		thread.Current = l.word(l.word(fields+threadCapability+l.shift)+capabilityBefore+baseThread) == address
	})
	thread.Position = l.parked(address, l.header)
	l.copyStack(thread)
	if thread.isProfiling() && hasRoom {
		_ = l.attempt(func() { thread.CostCentres = l.costCentresOf(thread.Position) })
	}
	l.snapshot.Threads = append(l.snapshot.Threads, thread)
}

func (l *lister) costCentresOf(at Position) []stack.CostCentre {
	at.costCentres = l.savedCostCentres(at.Thread + at.header)
	centres, known := l.costCentres[at.costCentres]
	if !known {
		frames, _ := l.appendCostCentres(nil, at) // a stack that does not end in MAIN shows that it is cut short
		for i := range frames {
			if centre := frames[i].Haskell.CostCentre; centre != nil {
				centres = append(centres, *centre)
				l.snapshot.size += uint64(int(unsafe.Sizeof(*centre)) + len(centre.Label) + len(centre.Module) + len(centre.Span))
			}
		}
		l.costCentres[at.costCentres] = centres
	}
	return centres
}

func (l *lister) idOf(thread uint64) uint64 {
	id := l.word(thread + l.header + threadID + l.shift)
	if !l.wideIDs {
		return uint64(uint32(id))
	}
	return id
}

// waitOf gives TakeMVar for PutMVar too.
func (l *lister) waitOf(fields uint64) Wait {
	why := uint16(l.word(fields+threadWhatNext) >> (8 * (threadWhyBlocked - threadWhatNext)))
	if l.shift != 0 {
		why = uint16(l.word(fields + threadBlockedOn))
	}
	if why == 0 || int(why) < len(waits) && waits[why] != "" {
		return waits[why]
	}
	return Wait(fmt.Sprint("reason ", why))
}

func (l *lister) describeWait(thread *Thread, fields uint64) {
	const mvarTail, queueLink = 2 * word, word
	const mvarValue, messageSubject, queueOwner = 3 * word, 3 * word, 3 * word
	thread.Wait = l.waitOf(fields)
	// A thread that has been handed its MVar is off the queue, and still blocked until its capability hears of it.
	thread.queued = thread.Wait == STM || thread.Wait == BlackHole || InHeap(l.word(fields+threadLink))
	on := l.word(fields + threadBlockedOn + l.shift)
	switch thread.Wait {
	case TakeMVar:
		thread.Object = on
		// An empty MVar holds the closure that ends lists, as does the link of the last in its queue.
		mvar := l.newest(on) + l.header
		if l.word(mvar+mvarValue) != l.word(l.newest(l.word(mvar+mvarTail))+l.header+queueLink) {
			thread.Wait = PutMVar
		}
	case ReadMVar, ReadFile, WriteFile:
		thread.Object = on
	case STM:
		thread.TVars = l.awaited(fields)
	case ThrowTo:
		thread.Peer = l.idOf(l.word(on + l.header + messageSubject))
	case BlackHole:
		thread.Object = l.word(on+l.header+messageSubject) &^ pointerTag
		owner := l.word(thread.Object + l.header + word)
		if l.typeOf(owner) == blockingQueue {
			owner = l.word(owner + l.header + queueOwner)
		}
		if l.typeOf(owner) == threadObject {
			thread.Peer = l.idOf(owner)
		}
	}
}
