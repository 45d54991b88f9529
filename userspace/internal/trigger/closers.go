package trigger

import (
	"errors"
	"io"
	"sync"
)

// Group closes its members side by side, since detaching one can wait for an RCU grace period.
type Group []io.Closer

// Close closes every member.
func (g Group) Close() error {
	errs := make([]error, len(g))
	var wait sync.WaitGroup
	for i, member := range g {
		wait.Go(func() { errs[i] = member.Close() })
	}
	wait.Wait()
	return errors.Join(errs...)
}

// sequence closes its members in order.
type sequence []io.Closer

func (s sequence) Close() (err error) {
	for _, member := range s {
		err = errors.Join(err, member.Close())
	}
	return err
}

// CloserFunc makes a function a member of a Group.
type CloserFunc func() error

// Close calls the function.
func (f CloserFunc) Close() error { return f() }
