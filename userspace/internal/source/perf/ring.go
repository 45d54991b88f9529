package perf

import (
	"encoding/binary"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ring is the buffer into which the kernel writes one CPU's records.
type ring struct {
	fd     int
	memory []byte
	// joined holds a record that wraps around the end.
	joined []byte
}

func mapRing(fd, size int) (*ring, error) {
	memory, err := unix.Mmap(fd, 0, os.Getpagesize()+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return &ring{fd: fd, memory: memory}, err
}

// drain passes on each record that is waiting, and gives its room back to the kernel.
func (r *ring) drain(use func(record)) {
	control := (*unix.PerfEventMmapPage)(unsafe.Pointer(&r.memory[0]))
	data := r.memory[os.Getpagesize():]
	for tail, head := control.Data_tail, atomic.LoadUint64(&control.Data_head); tail < head; {
		next := data[tail%uint64(len(data)):]
		size := int(binary.LittleEndian.Uint16(next[6:]))
		if size > len(next) {
			r.joined = append(append(r.joined[:0], next...), data[:size-len(next)]...)
			next = r.joined
		}
		use(parseRecord(next[:size]))
		tail += uint64(size)
		atomic.StoreUint64(&control.Data_tail, tail)
	}
}
