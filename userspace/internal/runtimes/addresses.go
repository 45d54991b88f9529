package runtimes

import (
	"os"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Process opens the files that a process writes for profilers, even after it has exited.
type Process interface {
	// OpenTemporary opens a file in its /tmp. The pattern's %d is the PID by which it knows itself.
	OpenTemporary(pattern string) (*os.File, error)
	// OpenMapped opens the first file that the live process has mapped as code, and whose path is wanted.
	OpenMapped(wanted func(path string) bool) (*os.File, error)
}

// AddressNamer names the code of one process that no file backs.
type AddressNamer interface {
	// Locate returns nil, or a location for each address. One that it knows no name for has no lines.
	Locate(addresses []uint64) []*stack.Location
	// Memory estimates the bytes that Release would free. What that frees is read again when it is needed.
	Memory() int
	Release()
	Close()
}

// AddressUnwinder is an AddressNamer that has unwind information too.
type AddressUnwinder interface {
	Unwound(address uint64) (Unwound, bool)
}

// Unwound is code that no file backs, as if it were mapped from a file that has its tables.
type Unwound struct {
	Start, End, Offset uint64
	Tables             *unwindtables.File
}
