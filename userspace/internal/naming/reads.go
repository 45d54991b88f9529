package naming

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// readPatience bounds the wait for a page that a process has put on a hung file system.
const readPatience = time.Second

var errStuck = errors.New("the process's memory does not answer")

// buffers serve reads, since one that is given up may still write to its buffer.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Read reads the process's memory as it is now. After one read has hung, all fail.
func (p *Process) Read(address uint64, into []byte) error {
	size := len(into)
	buffer, err := patiently(&p.stuck, func() (*[]byte, error) {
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
	return patiently(&p.filesStuck, func() ([]byte, error) { return proc.ReadFileAs(p.PID, path, limit) })
}

func patiently[Data any](stuck *atomic.Bool, read func() (Data, error)) (none Data, _ error) {
	if stuck.Load() {
		return none, errStuck
	}
	var data Data
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	patience := time.NewTimer(readPatience)
	defer patience.Stop()
	select {
	case err := <-done:
		return data, err
	case <-patience.C:
		stuck.Store(true)
		return none, errStuck
	}
}
