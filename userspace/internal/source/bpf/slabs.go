package bpf

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const slabLines = 1 << 20 / unwindtables.LineSize

// table is where a table lies in the kernel. It is a source.Table.
type table struct {
	slab int
	extent
}

// Bytes is the table's size.
func (p *table) Bytes() int64 { return int64(p.lines) * unwindtables.LineSize }

type extent struct{ first, lines int }

// freeList holds the unused extents of a slab, in order and never adjacent.
type freeList []extent

func (f *freeList) take(lines int) (extent, bool) {
	i := slices.IndexFunc(*f, func(e extent) bool { return e.lines >= lines })
	if i < 0 {
		return extent{}, false
	}
	free := &(*f)[i]
	taken := extent{free.first, lines}
	if free.first, free.lines = free.first+lines, free.lines-lines; free.lines == 0 {
		*f = slices.Delete(*f, i, i+1)
	}
	return taken, true
}

func (f *freeList) give(e extent) {
	i, _ := slices.BinarySearchFunc(*f, e.first, func(free extent, first int) int { return free.first - first })
	list := slices.Insert(*f, i, e)
	for _, left := range []int{i, i - 1} {
		if left >= 0 && left+1 < len(list) && list[left].first+list[left].lines == list[left+1].first {
			list[left].lines += list[left+1].lines
			list = slices.Delete(list, left+1, left+2)
		}
	}
	*f = list
}

type slab struct {
	array *ebpf.Map
	free  freeList
}

// slabs shares a few large arrays out among the tables. A large table that finds no room gets an array of its own size.
type slabs struct {
	directory *ebpf.Map
	template  *ebpf.MapSpec

	mutex sync.Mutex
	all   []*slab // nil where one was given back
}

// StoreTable copies a table into the kernel.
func (k *Kernel) StoreTable(compiled *unwindtables.Table) (source.Table, error) {
	s, data := &k.slabs, compiled.Bytes()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	stored, err := s.allocate(len(data) / unwindtables.LineSize)
	if err != nil {
		return nil, fmt.Errorf("make room for a table: %w", err)
	}
	// The slab is mapped only for the copy, or it would count as our resident memory as well as the kernel's.
	memory, err := mapIntoMemory(s.all[stored.slab].array)
	if err != nil {
		s.release(stored)
		return nil, err
	}
	copy(memory[stored.first*unwindtables.LineSize:], data)
	return stored, unix.Munmap(memory)
}

// FreeTable gives back the room of a table whose file was forgotten before the last NextEpoch.
func (k *Kernel) FreeTable(stored source.Table) {
	k.slabs.mutex.Lock()
	defer k.slabs.mutex.Unlock()
	k.slabs.release(stored.(*table))
}

func (s *slabs) allocate(lines int) (*table, error) {
	for i, slab := range s.all {
		if slab != nil {
			if taken, ok := slab.free.take(lines); ok {
				return &table{i, taken}, nil
			}
		}
	}
	index := slices.Index(s.all, nil)
	if index < 0 {
		index, s.all = len(s.all), append(s.all, nil)
	}
	spec := s.template.Copy()
	if spec.MaxEntries = slabLines; lines > slabLines/2 {
		spec.MaxEntries = uint32(lines)
	}
	array, err := ebpf.NewMap(spec)
	if err != nil {
		return nil, err
	}
	if err := s.directory.Put(uint32(index), array); err != nil {
		return nil, errors.Join(err, array.Close())
	}
	s.all[index] = &slab{array, freeList{{0, int(spec.MaxEntries)}}}
	taken, _ := s.all[index].free.take(lines)
	return &table{index, taken}, nil
}

func (s *slabs) release(stored *table) {
	slab := s.all[stored.slab]
	slab.free.give(stored.extent)
	if slab.free[0].lines == int(slab.array.MaxEntries()) && s.directory.Delete(uint32(stored.slab)) == nil {
		_ = slab.array.Close()
		s.all[stored.slab] = nil
	}
}

func (s *slabs) reservedBytes() (total int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, slab := range s.all {
		if slab != nil {
			total += int64(slab.array.MaxEntries()) * unwindtables.LineSize
		}
	}
	return total
}

func (s *slabs) close() {
	for _, slab := range s.all {
		if slab != nil {
			_ = slab.array.Close()
		}
	}
}
