package proc

import (
	"errors"
	"sync/atomic"
	"time"
)

// ReadPatience bounds the wait for a page or a file that a process has put on a hung file system.
const ReadPatience = time.Second

// ErrStuck says that a read was given up.
var ErrStuck = errors.New("the process does not answer")

// Patiently gives up on a read that hangs, and sets stuck. It begins none while that is set, since each would hold a
// thread for good. A read that is given up goes on, so it must share nothing with the caller.
func Patiently[Data any](stuck *atomic.Bool, patience time.Duration, read func() (Data, error)) (none Data, _ error) {
	if stuck.Load() {
		return none, ErrStuck
	}
	var data Data
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case err := <-done:
		return data, err
	case <-timer.C:
		stuck.Store(true)
		return none, ErrStuck
	}
}

// CopyPatiently returns a copy of some memory, or gives up as Patiently does.
func (m Memory) CopyPatiently(stuck *atomic.Bool, address uint64, size int) ([]byte, error) {
	return Patiently(stuck, ReadPatience, func() ([]byte, error) {
		data := make([]byte, size)
		_, err := m.ReadAt(data, int64(address))
		return data, err
	})
}
