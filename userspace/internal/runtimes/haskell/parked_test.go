package haskell

import (
	"errors"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

type runningModel struct{ *model }

func (runningModel) Forget()                                     {}
func (runningModel) ReadTogether([]runtimes.Piece, []byte) error { return errors.ErrUnsupported }
func (runningModel) Walk(*stack.Registers) stack.Backtrace       { return stack.Backtrace{} }
func (runningModel) Options() runtimes.Options                   { return runtimes.Options{CostCentres: true} }

func lookAtAll(build *Build, m *model) {
	threads := build.watch(runningModel{m}, 0)
	var ids []uint64
	_ = threads.Discover(func(id uint64) { ids = append(ids, id) })
	for _, id := range ids {
		threads.Look(id, 0)
	}
}

func TestThreadIsFollowedThroughCollections(t *testing.T) {
	const blockedOnMVar, moved, movedAgain = 1 | 1<<16, HeapStart + 0xd00, HeapStart + 0xe00
	m := newModel()
	threads, found := (&Build{Version: "9.4.8"}).watch(runningModel{m}, 0), 0
	var known uint64
	require := func(want runtimes.GreenState, when string) {
		t.Helper()
		if err := threads.Discover(func(uint64) { found++ }); err != nil || found != 1 {
			t.Fatalf("%s: found %d times: %v", when, found, err)
		}
		sight := threads.Look(17, known)
		if sight.State != want {
			t.Fatalf("%s: %+v, want state %d", when, sight, want)
		}
		known = sight.Print
	}
	move := func(from, to uint64) {
		copy(m.heap[to-HeapStart:][:128], m.heap[from-HeapStart:])
		clear(m.heap[from-HeapStart:][:128])
	}
	require(runtimes.Unparked, "running")
	m.put(modelThread+32, blockedOnMVar)
	require(runtimes.Parked, "blocked")
	move(modelThread, moved)
	m.put(modelThread, moved|1)
	require(runtimes.Unchanged, "during a collection")
	move(moved, movedAgain)
	m.put(modelGeneration+104, movedAgain, 0, modelGeneration, 1)
	require(runtimes.Unchanged, "after a collection")
	m.put(movedAgain+104, 24)
	require(runtimes.Parked, "having run")
	clear(m.heap[movedAgain-HeapStart:][:128])
	m.put(modelGeneration+104, modelEnd, 0, modelGeneration, 2)
	for range maxMisses {
		require(runtimes.Unsure, "missing")
	}
	require(runtimes.Ended, "collected")
}
