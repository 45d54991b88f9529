package naming

import (
	"os"

	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// Code is what a mapping turns out to hold.
type Code struct {
	// First is the frame at the mapping's start.
	First source.Frame
	// File and Object are nil for a JIT compiler's code, and for that of a file which is Unreadable.
	File       *File
	Object     *object.File
	Unreadable bool
}

// CodeOf waits for the file of a process's mapping. Only one goroutine may call it.
func (fs *Files) CodeOf(m *source.Mapping, pid int) Code {
	first, jit := m.First, Code{First: source.AddressFrame(m.Start)}
	if first.Kind() != source.InFile {
		return Code{First: first}
	}
	f := fs.ByID(first.File())
	content := f.await()
	if content != nil && f.key.Part == 0 && !m.FromText && first.Offset() >= content.loadedEnd {
		if f = fs.partOf(f, first.Offset(), pid, m.Start); f == nil {
			return jit
		}
		content = f.await()
		first = source.FileFrame(f.ID(), content.partOffset)
	}
	switch {
	case content == nil:
		return Code{First: first, Unreadable: true}
	case content.object == nil:
		return jit
	case m.FromText:
		first += source.Frame(content.textOffset &^ uint32(os.Getpagesize()-1))
	}
	return Code{First: first, File: f, Object: content.object}
}
