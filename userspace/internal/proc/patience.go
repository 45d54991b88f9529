package proc

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// ReadPatience bounds the wait for a page or a file that a process has put on a hung file system.
const ReadPatience = time.Second

// ErrStuck says that a read was given up.
var ErrStuck = errors.New("the process does not answer")

type wait struct {
	done  chan error
	timer *time.Timer
}

// waits takes back only the wait of a read that has ended in time, since one that was given up still sends on done.
var waits = sync.Pool{New: func() any { return &wait{make(chan error, 1), time.NewTimer(ReadPatience)} }}

// Patiently gives up on a read that hangs, and sets stuck. It begins none while that is set, since each would hold a
// thread for good. A read that is given up goes on, so it must share nothing with the caller.
func Patiently[Data any](stuck *atomic.Bool, patience time.Duration, read func() (Data, error)) (none Data, _ error) {
	if stuck.Load() {
		return none, ErrStuck
	}
	var data Data
	w := waits.Get().(*wait)
	w.timer.Reset(patience)
	go func() {
		var err error
		data, err = read()
		w.done <- err
	}()
	select {
	case err := <-w.done:
		w.timer.Stop()
		waits.Put(w)
		return data, err
	case <-w.timer.C:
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
