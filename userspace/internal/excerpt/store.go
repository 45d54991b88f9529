package excerpt

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/durable"
	"github.com/stackweave/stackweave/userspace/internal/namecache"
	"github.com/stackweave/stackweave/userspace/internal/object"
)

const (
	// One excerpt may take a largestShare of the limit.
	largestShare = 4
	maxExcerpts  = 1024
	// An excerpt's time of modification is that of its last use, to within touchEvery.
	touchEvery = 10 * time.Minute
	// grace is how long an excerpt outlasts its last use in any case. It covers touchEvery and steps of the clock.
	grace = time.Hour
)

// Store is a directory of excerpts. Each has its binary's namecache.Key as its id, and stays for as long as a stored profile
// may need it. It is safe for concurrent use.
type Store struct {
	directory func() (*os.Root, error)
	limit     int64
	// writing is held by whoever has a temporary file.
	writing sync.Mutex

	// mutex is not held while an excerpt is written or read.
	mutex sync.Mutex
	// stored has only what would survive a power cut.
	stored  map[string]*stored
	pending map[string]bool
	bytes   int64
}

type stored struct {
	bytes int64
	// used is the file's time of modification. isFresh says that it has been used since the last Tidy.
	used    time.Time
	isFresh bool
}

// NewStore returns the store in a directory, which is opened for each use since it may be made anew. The excerpts take up
// to limit bytes.
func NewStore(directory func() (*os.Root, error), limit int64) *Store {
	s := &Store{directory: directory, limit: limit, stored: map[string]*stored{}, pending: map[string]bool{}}
	_ = s.in(func(root *os.Root) error {
		entries, err := fs.ReadDir(root.FS(), ".")
		for _, entry := range entries {
			if id, isTemporary := strings.CutSuffix(entry.Name(), durable.TemporarySuffix); namecache.IsKey(id) && isTemporary {
				_ = root.Remove(entry.Name())
			} else if info, err := entry.Info(); namecache.IsKey(id) && err == nil && info.Mode().IsRegular() {
				s.note(id, info)
			}
		}
		return err
	})
	return s
}

func (s *Store) in(use func(*os.Root) error) error {
	root, err := s.directory()
	if err != nil {
		return err
	}
	return errors.Join(use(root), root.Close())
}

func (s *Store) note(id string, info fs.FileInfo) {
	s.stored[id], s.bytes = &stored{bytes: info.Size(), used: info.ModTime(), isFresh: true}, s.bytes+info.Size()
}

func (s *Store) forget(id string) {
	if entry := s.stored[id]; entry != nil {
		s.bytes -= entry.bytes
		delete(s.stored, id)
	}
}

// Bytes returns the size of all excerpts.
func (s *Store) Bytes() int64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.bytes
}

// Use reports whether there is an excerpt, and keeps it for the profiles that have begun by now. After the limit has been
// lowered none is used, until enough of them have gone.
func (s *Store) Use(id string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	entry := s.stored[id]
	if entry == nil || s.bytes > s.limit {
		return false
	}
	if now := time.Now().Round(0); now.Sub(entry.used) >= touchEvery {
		if s.in(func(root *os.Root) error { return root.Chtimes(id, now, now) }) != nil {
			entry.isFresh = true // for Tidy to see whether it has been deleted
			return false
		}
		entry.used = now
	}
	entry.isFresh = true
	return true
}

// Open opens an excerpt.
func (s *Store) Open(id string) (file *os.File, err error) {
	root, err := s.directory()
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	return root.Open(id)
}

// Remove removes an excerpt, so that it can be made again.
func (s *Store) Remove(id string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.forget(id)
	_ = s.in(func(root *os.Root) error { return root.Remove(id) })
}

// Add makes an excerpt of a file, if one can stand for it and there is room. isIntact says whether the file has stayed
// what the id stands for. Add takes as long as the file's disk does. Its failure costs only time, and so goes untold.
func (s *Store) Add(id string, file *object.File, isIntact func() bool) {
	s.mutex.Lock()
	isWanted := !s.pending[id] && s.stored[id] == nil
	if isWanted {
		s.pending[id] = true
	}
	s.mutex.Unlock()
	if !isWanted {
		return
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	info := s.create(id, file, isIntact)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if delete(s.pending, id); info != nil {
		s.note(id, info)
	}
}

// create returns nil if it has stored nothing.
func (s *Store) create(id string, file *object.File, isIntact func() bool) (info fs.FileInfo) {
	content := contentOf(file)
	if content == nil || !s.hasRoom(content.storedBytes()) {
		return nil
	}
	if list, ok := content.findStandIns(file.Path); ok && s.hasRoom(content.storedBytes()+int64(len(list))) {
		_ = s.in(func(root *os.Root) (err error) {
			info, err = write(root, id, func(w io.Writer) error {
				if err := content.write(w, list); err != nil || isIntact() {
					return err
				}
				return errors.New("the binary has changed")
			})
			return err
		})
	}
	return info
}

func (s *Store) hasRoom(bytes int64) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return bytes <= s.limit/largestShare && s.bytes+bytes <= s.limit && len(s.stored) < maxExcerpts
}

func write(root *os.Root, id string, fill func(io.Writer) error) (fs.FileInfo, error) {
	directory, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = directory.Close() }()
	if err := durable.Write(root, directory, id, fill); err != nil {
		return nil, err
	}
	return root.Lstat(id)
}

// Tidy removes the excerpts that were last used before the oldest profile began, and forgets those that have been deleted.
func (s *Store) Tidy(oldest time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.stored) == 0 {
		return
	}
	err := s.in(func(root *os.Root) error {
		for id, entry := range s.stored {
			if entry.isFresh {
				entry.isFresh = false
			} else if oldest.Sub(entry.used) > grace {
				_ = root.Remove(id)
			} else {
				continue
			}
			if _, err := root.Lstat(id); errors.Is(err, fs.ErrNotExist) {
				s.forget(id)
			}
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		clear(s.stored)
		s.bytes = 0
	}
}
