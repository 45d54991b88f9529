package ghc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

const (
	// heapStart is where the runtime reserves its heap. The first megablock begins with its blocks' descriptors.
	heapStart       = 0x4200000000
	firstBlock      = 4
	blocks          = 256
	descriptorSize  = 64
	blockGeneration = 32

	generationThreads = 104
	generationOlder   = 120
	maxGenerations    = 64

	// maxThreads bounds the list of threads.
	maxThreads = 1 << 22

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
	ID    uint64
	Label string
	Wait  Wait
	// Object is the address of the MVar or the thunk that it waits for, or the file descriptor.
	Object uint64
	// Peer is the id of the thread that evaluates the thunk or is being thrown to, or zero.
	Peer uint64
}

// Threads lists the threads of a paused process by id. During a collection some are on other lists, and are missed.
// Labels is the address of the runtime's variable threadLabels, or zero. An error comes with the threads before it.
func Threads(memory Memory, runtime *Runtime, labels uint64) ([]Thread, error) {
	l := lister{reader: reader{memory: memory}, runtime: runtime, seen: map[uint64]bool{}}
	if runtime.Has("p") {
		l.header = profilingHeader
	}
	if runtime.atLeast(9, 10) {
		l.shift = word
	}
	if labels != 0 {
		_ = l.attempt(func() { l.readLabels(l.word(labels)) }) // threads are of use without them
	}
	generation := l.youngest()
	if generation == 0 {
		return nil, errors.New("find the Haskell heap: it is not at its usual address")
	}
	for range maxGenerations {
		l.list(l.word(generation + generationThreads))
		older := l.word(generation + generationOlder)
		if older == generation {
			break
		}
		generation = older
	}
	slices.SortFunc(l.threads, func(a, b Thread) int { return cmp.Compare(a.ID, b.ID) })
	if l.err != nil {
		return l.threads, fmt.Errorf("list Haskell threads: %w", l.err)
	}
	return l.threads, nil
}

type lister struct {
	reader
	runtime       *Runtime
	header, shift uint64
	end           uint64
	labels        map[uint64]string
	seen          map[uint64]bool
	threads       []Thread
}

// youngest returns generation 0, to which the nursery's blocks belong.
func (l *lister) youngest() (generation uint64) {
	for block := uint64(firstBlock); block < blocks; block++ {
		if l.attempt(func() {
			generation = l.word(heapStart + block*descriptorSize + blockGeneration)
			l.require(uint32(l.word(generation)) == 0 && l.word(generation+generationOlder) >= generation)
		}) == nil {
			return generation
		}
	}
	return 0
}

func (l *lister) list(address uint64) {
	var addresses []uint64
	for l.typeOf(address) == threadObject && l.require(!l.seen[address] && len(l.seen) < maxThreads) {
		l.seen[address] = true
		addresses = append(addresses, address)
		address = l.word(address + l.header + threadNext)
	}
	l.end = address
	for _, address := range addresses {
		// One damaged thread shows in its own stack, and does not hide the others.
		_ = l.attempt(func() { l.add(address) })
	}
}

func (l *lister) add(address uint64) {
	fields := address + l.header
	if state := uint16(l.word(fields + threadWhatNext)); state == threadKilled || state == threadComplete {
		return
	}
	thread := Thread{ID: l.idOf(address)}
	_ = l.attempt(func() { l.describeWait(&thread, fields) })
	_ = l.attempt(func() { thread.Label = l.labelOf(thread.ID, fields) })
	thread.Position = l.parked(address, l.header)
	l.threads = append(l.threads, thread)
}

func (l *lister) idOf(thread uint64) uint64 {
	id := l.word(thread + l.header + threadID + l.shift)
	if !l.runtime.atLeast(9, 0) {
		return uint64(uint32(id))
	}
	return id
}

func (l *lister) describeWait(thread *Thread, fields uint64) {
	const mvarValue, messageSubject, queueOwner = 3 * word, 3 * word, 3 * word
	why := uint16(l.word(fields+threadWhatNext) >> (8 * (threadWhyBlocked - threadWhatNext)))
	if l.shift != 0 {
		why = uint16(l.word(fields + threadBlockedOn))
	}
	if thread.Wait = Wait(fmt.Sprint("reason ", why)); why == 0 || int(why) < len(waits) && waits[why] != "" {
		thread.Wait = waits[why]
	}
	on := l.word(fields + threadBlockedOn + l.shift)
	switch thread.Wait {
	case TakeMVar:
		thread.Object = on
		// An empty MVar holds the closure that ends lists of threads.
		if l.word(on+l.header+mvarValue) != l.end {
			thread.Wait = PutMVar
		}
	case ReadMVar, ReadFile, WriteFile:
		thread.Object = on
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

func (l *lister) labelOf(id, fields uint64) string {
	if !l.runtime.atLeast(9, 6) {
		return l.labels[id]
	}
	array := l.word(fields + threadLabel + l.shift)
	if array == 0 || l.typeOf(array) != byteArray {
		return ""
	}
	label := make([]byte, min(l.word(array+l.header+word), maxText))
	if l.memory.Read(array+l.header+2*word, label) != nil {
		return ""
	}
	return string(label)
}

// readLabels reads the hash table in which versions before 9.6 keep labels by thread id.
func (l *lister) readLabels(table uint64) {
	const directory, segmentSize, maxSegments = 24, 1024, 1024
	sizes := l.word(table)
	buckets := min(uint64(uint32(sizes))+sizes>>32, segmentSize*maxSegments) // split + max
	l.labels = map[uint64]string{}
	for bucket := uint64(0); bucket < buckets && l.err == nil; bucket++ {
		segment := l.word(table + directory + bucket/segmentSize*word)
		for cell := l.word(segment + bucket%segmentSize*word); cell != 0; cell = l.word(cell + 2*word) {
			id := l.word(cell)
			if _, again := l.labels[id]; !l.require(!again && len(l.labels) < maxThreads) {
				return
			}
			l.labels[id] = l.text(l.word(cell + word))
		}
	}
}
