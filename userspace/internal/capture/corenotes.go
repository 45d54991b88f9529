package capture

import (
	"bytes"
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// Offsets in the kernel's elf_prstatus and elf_prpsinfo, and keys of the auxiliary vector.
const (
	statusSignal    = 12
	statusThread    = 32
	statusRegisters = 112
	infoPID         = 24
	infoName        = 40
	infoNameSize    = 16
	auxiliaryEntry  = 9
	auxiliaryVDSO   = 33
)

// readNotes keeps no part of data. Whole is false if the file ends before the notes do.
func (c *Core) readNotes(data []byte, whole bool) {
	notes := cursor.Cursor{Data: data}
	for notes.More() {
		nameSize, size, kind := notes.Unsigned(4), notes.Unsigned(4), notes.Unsigned(4)
		name := string(bytes.TrimRight(notes.Bytes((nameSize+3)&^3), "\x00"))
		body := notes.Bytes(size)
		if notes.Err() != nil {
			break
		}
		if name == "" || (name == "CORE" || name == "LINUX") && !c.readNote(kind, body) {
			c.damaged("the core has a corrupt note, so threads or files may be missing")
		}
		notes.Position = min(notes.Position+int(-size&3), len(data))
	}
	if !whole || notes.Err() != nil {
		c.damaged("the core's notes are truncated or corrupt, so threads may be missing")
	}
}

// readNote reports whether a note is well formed. A thread's other notes follow its status.
func (c *Core) readNote(kind uint64, body []byte) bool {
	thread := &Thread{}
	if len(c.Threads) > 0 {
		thread = &c.Threads[len(c.Threads)-1]
	}
	switch kind {
	case unix.NT_PRSTATUS:
		return c.readStatus(body)
	case unix.NT_PRFPREG, unix.NT_X86_XSTATE:
		if len(body) > len(thread.Vectors) {
			thread.Vectors = bytes.Clone(body[:min(len(body), vectorsSize)])
		}
	case unix.NT_SIGINFO:
		if len(body) < siginfoSize {
			return false
		}
		if signal := parseSiginfo(body, thread.ID); c.Signal != nil && c.Signal.Thread == thread.ID && c.Signal.Number == signal.Number {
			c.Signal = &signal
		}
	case unix.NT_PRPSINFO:
		if len(body) < infoName+infoNameSize {
			return false
		}
		c.PID = int(binary.LittleEndian.Uint32(body[infoPID:]))
		c.Name = unix.ByteSliceToString(body[infoName:][:infoNameSize])
	case unix.NT_AUXV:
		for pairs := (cursor.Cursor{Data: body}); pairs.More(); {
			switch key, value := pairs.Unsigned(8), pairs.Unsigned(8); key {
			case auxiliaryEntry:
				c.Entry = value
			case auxiliaryVDSO:
				c.vdso = value
			}
		}
	case unix.NT_FILE:
		return c.readFiles(body)
	}
	return true
}

func (c *Core) readStatus(body []byte) bool {
	if len(body) < statusRegisters+registersSize {
		return false
	}
	thread := Thread{ID: int(binary.LittleEndian.Uint32(body[statusThread:]))}
	thread.setRegisters(body[statusRegisters:])
	// The thread that took the signal comes first. SIGSTOP is only the mark of a debugger that attached.
	if number := unix.Signal(binary.LittleEndian.Uint16(body[statusSignal:])); len(c.Threads) == 0 && number != 0 && number != unix.SIGSTOP {
		c.Signal = &Signal{Number: number, Thread: thread.ID}
	}
	c.Threads = append(c.Threads, thread)
	return true
}

func (c *Core) readFiles(body []byte) bool {
	const entrySize = 24
	paths := cursor.Cursor{Data: body}
	count, unit := paths.Unsigned(8), paths.Unsigned(8)
	if count > uint64(len(body))/entrySize {
		return false
	}
	for entries := (cursor.Cursor{Data: paths.Bytes(count * entrySize)}); entries.More(); {
		m := proc.Mapping{Start: entries.Unsigned(8), End: entries.Unsigned(8), Offset: entries.Unsigned(8) * unit}
		m.Path, m.Deleted = strings.CutSuffix(string(paths.Text()), proc.DeletedSuffix)
		if paths.Err() != nil {
			break
		}
		c.files = append(c.files, m)
	}
	return paths.Err() == nil
}
