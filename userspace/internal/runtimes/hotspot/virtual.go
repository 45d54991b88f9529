package hotspot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	firstWithVirtualThreads = 21
	// A thread that is in no container in so many listings has ended.
	maxMisses = 2
	// listingTries bounds the listings in a row that a collection cuts short.
	listingTries = 2
	// Unused code is dropped every so many listings.
	listingsInEpoch = 256
)

var (
	errConcurrent     = errors.New("ZGC and Shenandoah move virtual threads while they run, so these cannot be read")
	errClasses        = errors.New("this JDK's virtual threads are not those of a release")
	errTooManyThreads = fmt.Errorf("only %d virtual threads are followed", runtimes.MaxGreenThreads)
	errUntracked      = errors.New("with jdk.trackAllThreads off, only the virtual threads of executors are found")
	errScopes         = errors.New("the virtual threads that a StructuredTaskScope forks are not found")
)

// virtualThreads is those of a running JVM. A key is a thread's id, since a collection moves the thread.
type virtualThreads struct {
	javaHeap
	listing  listing
	instance runtimes.Instance
	// shape and frozen are set once the JDK has started to use virtual threads.
	shape  *threadShape
	frozen frozen

	// places has each thread, and ids the same by address. Addresses are those of listed, the era of the last listing.
	places   map[uint64]threadPlace
	ids      map[uint64]uint64
	listed   uint64
	listings uint32
	// missing tells of threads that are in no container which can be found.
	missing error

	copy   frozenCopy
	frames []stack.Frame
}

// threadPlace has no address if the thread has not been found since objects last moved.
type threadPlace struct {
	address uint64
	listing uint32
}

// threadShape has the offsets of fields, and the values of a thread's state, which differ even between updates.
type threadShape struct {
	size, id, state, continuation, tail uint64
	// A chunk has bottom, or in early updates of 21 the words of arguments above that.
	chunkBytes, parent, words, sp, bottom, arguments uint64

	reasons    map[uint32]string
	terminated uint32
}

func watchVirtualThreads(file *runtimes.File) (runtimes.Scheduler, error) {
	found, err := recognise(file)
	if unread, ok := errors.AsType[*runtimes.Unread](err); ok {
		return nil, fmt.Errorf("any virtual threads of %s cannot be read", unread.Runtime)
	}
	b, ok := found.(*build)
	if !ok || b.version < firstWithVirtualThreads {
		return nil, err
	}
	t := readTables(file.ELF)
	layout := findHeapLayout(t)
	if t.missing != "" {
		return nil, fmt.Errorf("this JVM's tables do not state %s", t.missing)
	}
	return func(process runtimes.Running, bias uint64) runtimes.GreenThreads {
		return b.newVirtualThreads(layout, process, bias)
	}, nil
}

func (b *build) newVirtualThreads(layout heapLayout, process runtimes.Running, bias uint64) *virtualThreads {
	v := &virtualThreads{
		javaHeap: javaHeap{build: b, heapLayout: layout, process: process, bias: bias, loaded: map[string]uint64{}, offsets: map[uint64]map[string]uint64{}},
		instance: runtimes.Instance{Build: b, Bias: bias, Memory: afresh{process}, Codes: new(runtimes.Codes)},
		places:   map[uint64]threadPlace{}, ids: map[uint64]uint64{},
	}
	v.listing.javaHeap = &v.javaHeap
	return v
}

// afresh is for the code cache, whose pages change although they are executable.
type afresh struct{ process runtimes.Running }

func (a afresh) Read(address uint64, into []byte) error {
	return a.process.ReadTogether([]runtimes.Piece{{Address: address, Size: len(into)}}, into)
}

// IsDormant implements runtimes.Dormant. Every JVM loads the class, but only one that uses it initialises it.
func (v *virtualThreads) IsDormant() bool {
	if v.loaded[virtualThread] == 0 {
		v.seekClasses()
	}
	return v.loaded[virtualThread] == 0 || uint16(v.reader().Byte(v.loaded[virtualThread]+uint64(v.classState))) < v.initialising
}

// open leaves the shape nil until the class has been initialised.
func (v *virtualThreads) open() error {
	r := v.reader()
	if v.start(r); v.isSet(r, v.useZ) || v.isSet(r, v.useShenandoah) {
		return errConcurrent
	}
	era, terminated := v.era(), v.static(r, virtualThread, "TERMINATED")
	if terminated == 0 {
		return r.Err
	}
	thread, chunk := v.offsetsOf(v.loaded[virtualThread]), v.offsetsOf(v.loaded[stackChunk])
	s := &threadShape{
		id: thread["tid"], state: thread["state"], continuation: thread["cont"], tail: v.offsetsOf(v.loaded[continuation])["tail"],
		parent: chunk["parent"], words: chunk["size"], sp: chunk["sp"], bottom: chunk["bottom"], arguments: chunk["argsize"],
		chunkBytes: uint64(r.Uint32(v.loaded[stackChunk]+uint64(v.size))) &^ (wordSize - 1),
		reasons:    map[uint32]string{}, terminated: r.Uint32(terminated),
	}
	for name, reason := range waitingStates {
		if constant := v.static(r, virtualThread, name); constant != 0 {
			s.reasons[r.Uint32(constant)] = reason
		}
	}
	s.size = max(s.id+wordSize, s.state+4, s.continuation+v.referenceBytes, 2*wordSize)
	if min(s.id, s.state, s.continuation, s.tail, s.parent, s.words, s.sp, s.bottom+s.arguments, uint64(len(s.reasons))) == 0 ||
		max(s.size, s.tail, s.chunkBytes) > maxFieldOffset || max(s.parent, s.words, s.sp, s.bottom, s.arguments) >= s.chunkBytes {
		return cmp.Or(r.Err, errClasses)
	}
	if r.Err == nil && era != 0 && v.era() == era {
		v.shape, v.frozen = s, frozen{codeCache: v.openCodeCache(afresh{v.process}, v.bias), blobs: map[uint64]blob{}, heads: map[uint64]methodHead{}}
	}
	return r.Err
}

// Discover implements runtimes.GreenThreads.
func (v *virtualThreads) Discover(found func(key uint64)) error {
	if v.seekClasses(); v.shape == nil {
		if err := v.open(); v.shape == nil {
			return err
		}
	}
	v.frozen.forget()
	for range listingTries {
		if isWhole, err := v.list(found); isWhole {
			v.missing = cmp.Or(v.missing, v.findMissing())
			return cmp.Or(err, v.missing)
		}
	}
	return v.missing
}

// list finds the threads anew. If a pause comes in between, it is not whole and tells of none.
func (v *virtualThreads) list(found func(key uint64)) (isWhole bool, err error) {
	era := v.era()
	if v.process.Forget(); era == 0 {
		return false, nil
	} else if era != v.listed {
		clear(v.ids)
	}
	var unknown []uint64
	type identified struct{ id, address uint64 }
	var present []identified
	err = v.listing.threads(func(address uint64) {
		if id, known := v.ids[address]; !known {
			unknown = append(unknown, address)
		} else if id != 0 {
			v.places[id] = threadPlace{address, v.listings + 1}
		}
	})
	// The id is a field of Thread, so a platform thread has it too. Such a one is noted with the id zero.
	v.listing.each(unknown, v.shape.id+wordSize, func(address uint64, thread fields) {
		id := thread.word(uint16(v.shape.id))
		if v.classIn(thread) != v.loaded[virtualThread] {
			id = 0
		}
		present = append(present, identified{id, address})
	})
	if v.era() != era {
		return false, nil
	}
	if v.listings++; v.listings%listingsInEpoch == 0 {
		v.instance.Codes.Age()
	}
	if era != v.listed {
		for id, was := range v.places {
			v.places[id] = threadPlace{listing: was.listing}
		}
	}
	v.listed, err = era, cmp.Or(err, v.listing.r.Err)
	slices.SortFunc(present, func(a, b identified) int { return cmp.Compare(a.id, b.id) })
	for _, thread := range present {
		if !v.note(thread.id, thread.address, found) {
			return true, errTooManyThreads
		}
	}
	return true, err
}

// note fails if there is no room for a thread that is new.
func (v *virtualThreads) note(id, address uint64, found func(key uint64)) bool {
	_, known := v.places[id]
	if !known && max(len(v.places), len(v.ids)) >= runtimes.MaxGreenThreads {
		return false
	}
	if v.ids[address] = id; id == 0 {
		return true
	}
	if v.places[id] = (threadPlace{address, v.listings}); !known {
		found(id)
	}
	return true
}

func (v *virtualThreads) findMissing() error {
	r := v.reader()
	if tracks := v.static(r, containers, "TRACK_ALL_THREADS"); tracks != 0 && r.Byte(tracks) == 0 && v.era() == v.listed {
		return errUntracked
	} else if v.loaded[threadFlock] != 0 {
		return errScopes
	}
	return nil
}
