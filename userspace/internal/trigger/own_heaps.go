package trigger

import (
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// HeapReader reads the profile that a process keeps of its own heap.
type HeapReader func() ([]runtimes.HeapStack, error)

// keeper is a file whose runtime keeps such a profile.
type keeper struct {
	file      *probedFile
	allocator *runtimes.Allocator
}

type keepers map[mappedFile]keeper

// readerIn returns the reader for a process, or nil if it maps no keeper.
func (k keepers) readerIn(pid int, mappings []proc.Mapping) HeapReader {
	for _, m := range mappings {
		keeper, ok := k[mappedFile{m.Device, m.Inode}]
		if !ok {
			continue
		}
		for _, p := range keeper.file.elf.Progs {
			if keeper.file.isCode(p.Vaddr) && p.Off+p.Filesz > m.Offset && p.Off < m.Offset+m.End-m.Start {
				bias := m.Start - m.Offset + p.Off - p.Vaddr
				return func() ([]runtimes.HeapStack, error) { return keeper.allocator.Read(processMemory(pid), bias) }
			}
		}
	}
	return nil
}

// processMemory is a live process as a runtimes.Memory.
type processMemory proc.Memory

func (m processMemory) Read(address uint64, into []byte) error {
	_, err := proc.Memory(m).ReadAt(into, int64(address))
	return err
}
