// Package runtimestest has what the tests of several runtimes share.
package runtimestest

import (
	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// Standing returns a process that is only memory, for fuzzing what reads a running one.
func Standing(heap testkit.Heap) runtimes.Running { return standing{heap: heap} }

type standing struct {
	runtimes.Running
	heap testkit.Heap
}

func (s standing) Read(address uint64, into []byte) error { return s.heap.Read(address, into) }
func (standing) Forget()                                  {}

func (s standing) ReadTogether(pieces []runtimes.Piece, into []byte) error {
	for _, piece := range pieces {
		if err := s.Read(piece.Address, into[:piece.Size]); err != nil {
			return err
		}
		into = into[piece.Size:]
	}
	return nil
}
