package naming

import (
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// buffers serve reads, since one that is given up may still write to its buffer.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Read reads the process's memory as it is now. After one read has hung, all fail.
func (p *Process) Read(address uint64, into []byte) error {
	size := len(into)
	buffer, err := proc.Patiently(&p.stuck, proc.ReadPatience, func() (*[]byte, error) {
		buffer := buffers.Get().(*[]byte)
		*buffer = slices.Grow((*buffer)[:0], size)[:size]
		_, err := proc.Memory(p.PID).ReadAt(*buffer, int64(address))
		return buffer, err
	})
	if err == nil {
		copy(into, *buffer)
		buffers.Put(buffer)
	}
	return err
}

// ReadFile reads a file that the live process could read itself. After one read has hung, all fail.
func (p *Process) ReadFile(path string, limit int64) ([]byte, error) {
	return proc.Patiently(&p.filesStuck, proc.ReadPatience, func() ([]byte, error) { return proc.ReadFileAs(p.PID, path, limit) })
}
