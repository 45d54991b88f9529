// Package history keeps the agent's profiles on disk. docs/history-format.md describes the files.
//
// Intervals are numbered, and every file is named for the run of numbers that it holds. A merged file is written
// beside the files that it sums, and a query picks files whose runs do not overlap. So no step needs a second one
// to be right, and a crash at any point neither loses an interval nor counts one twice.
package history

import (
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxUnwrittenBytes bounds the finished intervals that wait in memory for room on the disk.
const maxUnwrittenBytes = 8 << 20

// Options says where a history is and how much it keeps.
type Options struct {
	Directory string
	MaxAge    time.Duration
	MaxBytes  int64
	// Log gets reports of damage and of failed writes.
	Log *log.Logger
}

// History is a directory of profiles, and the interval that is not finished yet. It is safe for concurrent use.
type History struct {
	options Options
	store   *store
	// turn is held by one query or tidying at a time. That bounds memory, and no file is removed under a query.
	turn chan struct{}
	// writing orders the changes to the open interval and the writes of finished ones.
	writing sync.Mutex

	mutex   sync.Mutex
	index   index
	open    *stack.Profile
	next    uint64
	cursors map[string]*Cursor
	// grown is closed and replaced when an interval is finished.
	grown    chan struct{}
	counters Counters
}

// Counters tells what has happened since the history was opened.
type Counters struct {
	Finished, WriteErrors, Damaged uint64
	// Dropped counts the intervals that were never written.
	Dropped uint64
}

// Stats describes a history.
type Stats struct {
	Counters
	Files, Unwritten int
	Bytes            int64
	// Oldest is zero for an empty history.
	Oldest time.Time
}

// Open creates or opens a history, and locks it against other processes.
func Open(options Options) (*History, error) {
	store, err := openStore(options.Directory)
	if err != nil {
		return nil, err
	}
	h := &History{
		options: options, store: store, turn: make(chan struct{}, 1), cursors: map[string]*Cursor{}, grown: make(chan struct{}),
	}
	files, err := store.list()
	if err != nil {
		return nil, errors.Join(err, store.close())
	}
	for _, f := range files {
		h.index.add(f)
		h.next = max(h.next, f.last)
	}
	h.next++
	h.checkNewest()
	return h, nil
}

// checkNewest finds the damage that a failing machine is likeliest to have left. Other files are checked when read.
func (h *History) checkNewest() {
	const perLevel = 32
	for _, files := range h.index.clone() {
		for _, f := range files[max(0, len(files)-perLevel):] {
			if _, err := h.read(f, verify); err != nil && !errors.Is(err, errSetAside) {
				h.options.Log.Print(err)
			}
		}
	}
}

// Close releases the lock. The open interval is lost unless Finish was called.
func (h *History) Close() error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	var errs []error
	for _, cursor := range h.cursors {
		errs = append(errs, cursor.record.Close())
	}
	return errors.Join(append(errs, h.store.close())...)
}

// Add adds a profile to the open interval, where queries see it at once.
func (h *History) Add(profile *stack.Profile) {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.open != nil {
		profile = export.Merge(h.open, profile)
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.open = profile
}

// Finish ends the open interval and writes it. If that fails, the interval waits in memory for the next call.
func (h *History) Finish() error {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.open != nil {
		data, err := encode(h.open)
		if err != nil {
			return err
		}
		h.enqueue(data)
	}
	err := h.writeWaiting()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if err != nil {
		h.counters.WriteErrors++
		h.dropExcess()
	}
	close(h.grown)
	h.grown = make(chan struct{})
	return err
}

func (h *History) enqueue(data []byte) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	f := fileOf(h.open)
	f.first, f.last, f.size, f.unwritten = h.next, h.next, int64(len(data)), data
	h.index.add(f)
	h.open, h.next = nil, h.next+1
	h.counters.Finished++
}

func (h *History) writeWaiting() error {
	h.mutex.Lock()
	waiting := h.index.unwritten()
	h.mutex.Unlock()
	for _, f := range waiting {
		if err := h.store.write(f.name(), f.unwritten); err != nil {
			return fmt.Errorf("store an interval: %w", err)
		}
		h.mutex.Lock()
		f.unwritten = nil
		h.mutex.Unlock()
	}
	return nil
}

func (h *History) dropExcess() {
	var bytes int64
	for _, f := range slices.Backward(h.index.unwritten()) {
		if bytes += f.size; bytes > maxUnwrittenBytes {
			h.index.remove(f)
			h.counters.Dropped++
		}
	}
}

// Stats returns the history's size and counters.
func (h *History) Stats() Stats {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	stats := Stats{Counters: h.counters}
	for f := range h.index.all() {
		if f.unwritten != nil {
			stats.Unwritten++
		} else {
			stats.Files, stats.Bytes = stats.Files+1, stats.Bytes+f.size
		}
		if stats.Oldest.IsZero() || f.start < stats.Oldest.UnixMilli() {
			stats.Oldest = time.UnixMilli(f.start)
		}
	}
	return stats
}
