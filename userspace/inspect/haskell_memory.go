package inspect

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
)

const (
	// heapPages is the size of heapMemory's cache, which is filled faster if it fits the CPU's own.
	heapPages = 128
	// heapRun is how many pages it reads at once where reads run on.
	heapRun = 16
)

// haskellMemory shows a space to package haskell.
type haskellMemory struct{ *space }

func (m haskellMemory) Executable(address uint64) bool {
	mapping := proc.Find(m.mappings, address)
	return mapping != nil && mapping.Executable
}

// heapMemory reads the Haskell heap through a cache of fixed size, where a space would keep each page that it has read.
// A heap is many times larger than the part of it that a snapshot keeps.
type heapMemory struct {
	haskellMemory
	// A page's place in data follows from its address, and starts says which one is there.
	starts [heapPages]uint64
	data   [heapPages * pageSize]byte
	// missed holds the runs of the last misses, since reads go on in several places at once, up or down. filled holds
	// the last runs that were read whole: two that take the same place must not be read again and again.
	missed, filled recentRuns
}

type recentRuns [8]uint64

func (r *recentRuns) add(run uint64) {
	copy(r[1:], r[:])
	r[0] = run
}

func (m *heapMemory) Read(address uint64, into []byte) error {
	if !haskell.InHeap(address) {
		return m.space.Read(address, into)
	}
	for len(into) > 0 {
		start := address &^ (pageSize - 1)
		place := start / pageSize % heapPages
		if m.starts[place] != start && !m.load(start) {
			return m.space.Read(address, into) // for its error
		}
		n := copy(into, m.data[place*pageSize+address%pageSize:(place+1)*pageSize])
		into, address = into[n:], address+uint64(n)
	}
	return nil
}

func (m *heapMemory) load(start uint64) bool {
	const runSize = heapRun * pageSize
	run := start / runSize
	near := slices.ContainsFunc(m.missed[:], func(before uint64) bool { return run-before+1 <= 2 })
	if m.missed.add(run); near && !slices.Contains(m.filled[:], run) {
		if m.filled.add(run); m.fill(run*runSize, heapRun) {
			return true
		}
	}
	return m.fill(start, 1)
}

func (m *heapMemory) fill(start, pages uint64) bool {
	place := start / pageSize % heapPages
	clear(m.starts[place : place+pages])
	if n, _ := m.source.ReadAt(m.data[place*pageSize:(place+pages)*pageSize], int64(start)); uint64(n) != pages*pageSize {
		return false
	}
	for i := range pages {
		m.starts[place+i] = start + i*pageSize
	}
	return true
}
