// Package runtimestest has what the tests of several runtimes share.
package runtimestest

import "github.com/stackweave/stackweave/userspace/internal/runtimes"

// Standing returns a process that is only memory, for testing what reads a running one.
func Standing(memory runtimes.Memory) runtimes.Running { return standing{memory: memory} }

type standing struct {
	runtimes.Running
	memory runtimes.Memory
}

func (s standing) Read(address uint64, into []byte) error { return s.memory.Read(address, into) }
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
