// Package source holds what a source of samples gives to the stages after it. There are two: package bpf, where the
// kernel walks and counts, and package perf, where every sample is a copy of the stack.
package source

import (
	"os"

	"github.com/stackweave/stackweave/unwindtables"
)

// Source gives records in an order that needs no look ahead: a file comes before any frame in it, and an owner and a
// stack come before their first tally of each epoch.
type Source interface {
	// Next waits for the next *File, *Owner, *Stack, Tally, Hit, Sleep, Split or Flushed. Only one goroutine may call it.
	// It fails after Interrupt.
	Next() (any, error)
	// Flush has Next return the records so far, and then Flushed.
	Flush() error
	Interrupt()
	// NextEpoch ends an epoch, and returns those of its tallies that Next will not. Once a Flush after it has come
	// through, nothing refers to a file that was forgotten or a table that was replaced before it.
	NextEpoch() []Tally
	// Drop asks for no more samples of an Owner's Process. Some may still come.
	Drop(process uint64)
	Counts() Counts
	Close() error
	Mirror
}

// Counts describe a source since its start.
type Counts struct {
	// Walks have been begun. Lost samples are in no tally. Thinned hits are in that of another stack.
	Walks, Lost, Thinned int64
	// MapBytes is the kernel's memory that the source takes.
	MapBytes int64
}

// Mirror is a source's view of the files that it has announced.
type Mirror interface {
	SetFile(FileKey, FileState) error
	// ForgetFile has the file announced again, under a new id, when it is next met.
	ForgetFile(FileKey) error
	// KeyOfFile returns the key that the source gives to an open file.
	KeyOfFile(*os.File) (FileKey, error)
}

// Walker is a Mirror that walks stacks itself, given tables.
type Walker interface {
	StoreTable(*unwindtables.Table) (Table, error)
	FreeTable(Table)
	// Learn gives a rule for a frame that its file's table has none for.
	Learn(Frame, unwindtables.Rule) error
}

// Table is a table that a Walker has stored.
type Table interface{ Bytes() int64 }
