package proc

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Memory is the address space of the thread with this id. Reading it takes the same privilege as tracing does.
// Only the number is held: unless the thread is traced, it may have exited and the number be another's.
type Memory int

// ReadAt reads up to the first page that cannot be read.
func (m Memory) ReadAt(data []byte, address int64) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	local := []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}
	n, err := unix.ProcessVMReadv(int(m), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err != nil {
		return 0, err
	}
	if n < len(data) {
		return n, unix.EFAULT
	}
	return n, nil
}

// Gather reads many small ranges in one call, one after another into data. It returns how many bytes it has read
// before the first range that fails.
func (m Memory) Gather(data []byte, ranges []unix.RemoteIovec) int {
	if len(data) == 0 {
		return 0
	}
	n, _ := unix.ProcessVMReadv(int(m), []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, ranges, 0)
	return max(n, 0)
}

// VDSO returns the image of the kernel's shared library, which all 64-bit processes share. Callers must not change it.
var VDSO = sync.OnceValues(func() ([]byte, error) {
	mappings, err := ownMaps()
	if err != nil {
		return nil, err
	}
	for _, m := range mappings {
		if m.IsVDSO() {
			image := make([]byte, m.End-m.Start)
			if _, err := Memory(os.Getpid()).ReadAt(image, int64(m.Start)); err != nil {
				return nil, fmt.Errorf("read the vDSO: %w", err)
			}
			return image, nil
		}
	}
	return nil, errors.New("the kernel maps no vDSO")
})
