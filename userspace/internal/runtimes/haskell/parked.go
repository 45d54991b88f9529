package haskell

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// generationCollections counts those that reached up to a generation and no further. It moves as one ends.
	generationCollections = 128
	// A thread that is neither at its address nor on a list for so many discoveries has ended and been collected.
	maxMisses  = 3
	maxLayouts = 1 << 16
	// labelName is that of a thread's label in a context, as in bpf/runtime/haskell/labels.h.
	labelName = "thread_label"
	// inputOutput is the one reason for reads and writes, which the threaded runtime waits for in the same code.
	inputOutput = "I/O"
)

// watched is the threads of a running process. A key is a thread's id, since a collection moves the thread.
type watched struct {
	*lister
	process runtimes.Running
	// labelTable is an address in the process, or zero.
	labelTable  uint64
	generations []generation
	places      map[uint64]place
	discoveries uint32
	frames      []stack.Frame
}

// generation is one as it was last listed. Until it is collected, its list grows only at the head.
type generation struct{ address, head, collections uint64 }

// place is where a thread was last seen, and since which discovery it has been missed there.
type place struct {
	address uint64
	missed  uint32
}

func watchScheduler(file *runtimes.File) (runtimes.Scheduler, error) {
	found, err := recognise(file)
	build, ok := found.(*Build)
	if !ok {
		return nil, err
	}
	return build.watch, nil
}

func (b *Build) watch(process runtimes.Running, bias uint64) runtimes.GreenThreads {
	w := &watched{lister: b.newLister(process), process: process, places: map[uint64]place{}}
	if b.labelTable != 0 {
		w.labelTable = b.labelTable + bias
	}
	return w
}

func (w *watched) findGenerations() {
	for at := w.youngest(); at != 0 && len(w.generations) < maxGenerations; {
		w.generations = append(w.generations, generation{address: at})
		older := w.word(at + generationOlder)
		if older == at {
			return
		}
		at = older
	}
	w.generations = nil
}

func (w *watched) Discover(found func(key uint64)) (err error) {
	if w.generations == nil && (w.attempt(w.findGenerations) != nil || w.generations == nil) {
		return errors.New("the heap cannot be read at its usual address")
	}
	w.discoveries++
	w.labels = nil
	var collections uint64
	var ids []uint64
	for i := len(w.generations) - 1; i >= 0; i-- {
		g := &w.generations[i]
		// A collection can cut any of this short. The next discovery then lists the generation again.
		_ = w.attempt(func() {
			if collections += uint64(uint32(w.word(g.address + generationCollections))); collections != g.collections {
				g.head, g.collections = 0, collections
			}
			w.process.Forget()
			head := w.word(g.address + generationThreads)
			for address := range w.linked(head) {
				if address == g.head {
					break
				} else if !w.note(address, &ids) {
					err = fmt.Errorf("only %d are followed", runtimes.MaxGreenThreads)
				}
			}
			if w.err == nil {
				g.head = head
			}
		})
	}
	slices.Sort(ids)
	for _, id := range ids {
		found(id)
	}
	return err
}

// note records where a thread is, and adds it to the ids if it is new. It fails if there is no room for a new one.
func (w *watched) note(address uint64, ids *[]uint64) bool {
	id, ended := w.idOf(address), w.hasEnded(address+w.header)
	_, known := w.places[id]
	switch {
	case w.err != nil || ended && !known:
		return true
	case !known && len(w.places) >= runtimes.MaxGreenThreads:
		return false
	case !known:
		*ids = append(*ids, id)
	}
	w.places[id] = place{address: address}
	return true
}

func (w *watched) Record(id uint64) (address uint64, size int) {
	return w.places[id].address, int(w.header+w.shift) + threadAllocated + 2*word
}

// read finds a thread and its print. A thread that runs allocates, if only for its place in a queue, and a collection
// leaves that count alone. The waits for which the plain runtime allocates nothing have their time or descriptor.
func (w *watched) read(id, was uint64) (address, hash uint64, wait Wait) {
	address = w.newest(was)
	fields, allocated := address+w.header, threadAllocated+w.shift
	if w.ownLabels {
		allocated += word
	}
	w.require(w.typeOf(address) == threadObject && w.idOf(address) == id)
	wait = w.waitOf(fields)
	hash = runtimes.Mix(0, w.word(fields+allocated))
	for i := range len(wait) {
		hash = runtimes.Mix(hash, uint64(wait[i]))
	}
	if wait == Delay || wait == ReadFile || wait == WriteFile {
		hash = runtimes.Mix(hash, w.word(fields+threadBlockedOn+w.shift))
	}
	return address, hash | 1, wait
}

func (w *watched) Look(id, known uint64) (sight runtimes.Sight) {
	at := w.places[id]
	var address uint64
	var wait Wait
	if w.attempt(func() { address, sight.Print, wait = w.read(id, at.address) }) != nil {
		if at.missed == 0 {
			w.places[id] = place{at.address, w.discoveries}
		} else if w.discoveries-at.missed >= maxMisses {
			delete(w.places, id)
			sight.State = runtimes.Ended
		}
		return sight
	}
	if at != (place{address: address}) {
		w.places[id] = place{address: address}
	}
	_ = w.attempt(func() {
		switch {
		case w.hasEnded(address + w.header):
			delete(w.places, id)
			sight.State = runtimes.Ended
		case sight.Print == known:
			sight.State = runtimes.Unchanged
		case wait == "" || wait == ForeignCall || wait == Migration:
			sight.State = runtimes.Unparked
		default:
			w.describe(&sight, id, address, wait)
			w.process.Forget()
			if again, hash, _ := w.read(id, address); w.require(again == address && hash == sight.Print) {
				sight.State = runtimes.Parked
			}
		}
	})
	return sight
}

func (w *watched) describe(sight *runtimes.Sight, id, address uint64, wait Wait) {
	// The frame of putMVar has the value too. The MVar itself would tell, but other threads are changing it.
	const putFrame = 3 * word
	position := w.parked(address, w.header)
	frames, err := w.appendFrames(w.frames[:0], position, runtimes.MaxGreenFrames)
	if wait == TakeMVar && len(frames) > 0 && frames[0].CFA-frames[0].SP == putFrame {
		wait = PutMVar
	}
	if wait == TakeMVar && w.threaded && len(frames) > 1 && frames[1].Haskell.Closure == catchFrame.String() {
		_, sight.Clue, _ = Closure(w.process, frames[1].Haskell.Referent)
	}
	if w.process.Options().CostCentres && position.isProfiling() {
		frames, err = w.appendCostCentres(frames[:0], position)
	}
	if err != nil {
		sight.Incomplete = reasonOf(err)
	}
	// A frame may have been refused for lying in a library that had not been seen yet.
	if sight.Incomplete == stack.BadHaskellStack || len(w.layouts) > maxLayouts {
		clear(w.layouts)
	}
	w.frames, sight.Frames, sight.Reason = frames, frames, string(wait)
	_ = w.attempt(func() {
		if w.labelTable != 0 && w.labels == nil {
			w.readLabels(w.word(w.labelTable), maxTableBytes)
		}
		if label := w.labelOf(id, address+w.header); label != "" {
			sight.Context = map[string]string{labelName: strings.ToValidUTF8(label[:min(len(label), runtimes.MaxLabelBytes)], "?")}
		}
	})
}

// explain tells the threaded runtime's delays and I/O from other waits for an MVar. The library waits for those under
// a handler of exceptions, which is the clue.
func explain(wait *runtimes.Wait) {
	var function string
	var inManager bool
	if wait.Clue != nil {
		// From 9.10 on the module is GHC.Internal.Event.Thread. Its other handler, threadWait's, may have no name.
		_, function, inManager = strings.Cut(strings.Replace(wait.Clue.Name(0), "Internal.", "", 1), "GHC.Event.Thread")
	}
	if strings.Contains(function, "threadDelay") {
		wait.Reason = string(Delay)
	} else if inManager || wait.Reason == string(ReadFile) || wait.Reason == string(WriteFile) {
		wait.Reason = inputOutput
	}
}
