// Package history keeps the agent's profiles on disk. docs/history-format.md describes the files.
//
// Intervals are numbered, and every file is named for the run of numbers that it holds. A merged file is written
// beside the files that it sums, and a query picks files whose runs do not overlap. So no step needs a second one
// to be right, and a crash at any point neither loses an interval nor counts one twice.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/excerpt"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxUnwrittenBytes bounds the finished intervals that wait in memory for room on the disk.
const maxUnwrittenBytes = 8 << 20

// Options says where a history is and how much it keeps.
type Options struct {
	Directory string
	MaxAge    time.Duration
	MaxBytes  int64
	// Room, unless zero, is the memory that one query or merge should make do with. MakeRoom is then told of each, with
	// about how many bytes it will take.
	Room     int64
	MakeRoom func(bytes int64)
	// Log gets reports of damage and of failed writes.
	Log *log.Logger
}

// History is a directory of profiles, and the interval that is not finished yet. It is safe for concurrent use.
type History struct {
	options Options
	store   *store
	// turn is held by one query or tidying at a time. That bounds memory, and no file is removed under a query.
	turn chan struct{}
	// writing orders the changes to the open interval and the writes of finished ones. It and turn are taken before
	// a cursor's lock, that before mutex, and mutex before the store's.
	writing sync.Mutex

	mutex   sync.Mutex
	index   index
	open    *stack.Profile
	next    uint64
	cursors map[string]*Cursor
	// grown is closed and replaced when an interval is finished.
	grown    chan struct{}
	counters Counters
	// losing is set if the last write failed, unless it only waits in memory for room on the disk.
	losing    bool
	coarsened map[string]uint64

	crashes  crashList
	sums     [len(levels) - 1]runningSums
	excerpts *excerpt.Store
	namer    *excerpt.Namer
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
	// Bytes includes ExcerptBytes.
	Bytes, ExcerptBytes int64
	// Oldest is zero for an empty history.
	Oldest time.Time
	// Coarsened counts the merged files and answers that lost a detail, by its name.
	Coarsened map[string]uint64
}

// Open creates or opens a history, and locks it against other processes.
func Open(options Options) (*History, error) {
	store, err := openStore(options.Directory)
	if err != nil {
		return nil, err
	}
	h := &History{
		options: options, store: store, turn: make(chan struct{}, 1), cursors: map[string]*Cursor{}, grown: make(chan struct{}),
		coarsened: map[string]uint64{},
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
	h.openNames()
	h.checkNewest()
	if err := h.loadCrashes(); err != nil {
		options.Log.Print(err)
	}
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
	h.namer.Release(0)
	return errors.Join(h.namer.Cache.Close(), h.store.close())
}

// Add adds a profile to the open interval, where queries see it at once.
func (h *History) Add(profile *stack.Profile) {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.open != nil {
		// Each query adds a profile, so their own limits do not bound the interval.
		sum := aggregate.New(aggregate.Options{Detail: aggregate.Everything, KeepZeros: true, LimitContexts: true})
		sum.Add(h.open, aggregate.Filter{})
		sum.Add(profile, aggregate.Filter{})
		profile = sum.Profile()
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.open = profile
}

// Finish ends the open interval and writes it. If that fails, the interval waits in memory for the next call.
func (h *History) Finish() error {
	h.writing.Lock()
	defer h.writing.Unlock()
	err := h.restore()
	if open := h.open; open != nil {
		data, err := encode(open)
		if err != nil {
			return err
		}
		h.sums[0].add(h.enqueue(data), *open, h.mergeBounds())
	}
	if err == nil {
		err = cmp.Or(h.saveCursors(), h.writeWaiting(), h.saveCrashes(time.Now()))
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.losing = false; err != nil {
		h.counters.WriteErrors++
		h.losing = h.dropExcess() || !isFull(err)
	}
	close(h.grown)
	h.grown = make(chan struct{})
	return err
}

// restore makes the directory again if it has gone. The history is then what that holds, and what waits in memory.
func (h *History) restore() error {
	if !h.store.gone() {
		return nil
	}
	files, err := h.store.reopen()
	if err != nil {
		return err
	}
	h.options.Log.Printf("%s had gone, and is in use again with %d files", h.store.path(""), len(files))
	h.mutex.Lock()
	defer h.mutex.Unlock()
	waiting := h.index.unwritten()
	h.index = index{}
	for _, f := range files {
		// Files from elsewhere must not come after those that wait, which are written in order.
		if len(waiting) == 0 || f.last < waiting[0].first {
			h.index.add(f)
			h.next = max(h.next, f.last+1)
		}
	}
	for _, f := range waiting {
		h.index.add(f)
	}
	for _, cursor := range h.cursors {
		cursor.unsaved = true
	}
	return nil
}

// saveCursors comes before the intervals are written: a new cursor that was never saved would start after them.
func (h *History) saveCursors() (err error) {
	h.mutex.Lock()
	cursors := slices.Collect(maps.Values(h.cursors))
	h.mutex.Unlock()
	for _, cursor := range cursors {
		err = errors.Join(err, cursor.save())
	}
	return err
}

// Health returns an error if what is sampled now would not be kept. The error names no file, so anyone may see it.
func (h *History) Health() error {
	if h.store.gone() {
		return errors.New("the data directory has gone")
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.losing {
		return errors.New("the history cannot be written")
	}
	return nil
}

func (h *History) enqueue(data []byte) *file {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	f := fileOf(h.open)
	f.first, f.last, f.size, f.unwritten = h.next, h.next, int64(len(data)), data
	h.index.add(f)
	h.open, h.next = nil, h.next+1
	h.counters.Finished++
	return f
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

func (h *History) dropExcess() (dropped bool) {
	var bytes int64
	for _, f := range slices.Backward(h.index.unwritten()) {
		if bytes += f.size; bytes > maxUnwrittenBytes {
			h.index.remove(f)
			h.counters.Dropped++
			dropped = true
		}
	}
	return dropped
}

// Stats returns the history's size and counters.
func (h *History) Stats() Stats {
	excerptBytes := h.excerpts.Bytes()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	stats := Stats{Counters: h.counters, Bytes: excerptBytes, ExcerptBytes: excerptBytes, Coarsened: maps.Clone(h.coarsened)}
	for f := range h.index.all() {
		if f.unwritten != nil {
			stats.Unwritten++
		} else {
			stats.Files, stats.Bytes = stats.Files+1, stats.Bytes+f.size
		}
	}
	stats.Oldest = h.index.oldest()
	return stats
}
