package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/durable"
)

const (
	// versionDirectory is named for the format, so that releases with different formats never misread each other.
	versionDirectory = "v1"
	damagedDirectory = "damaged"
	maxDamagedFiles  = 16
)

// store is the locked directory that holds the files.
type store struct {
	dataDirectory string
	// mutex is held for reading by whatever uses the two that follow, and for writing to replace them. It is the
	// innermost of the history's locks.
	mutex     sync.RWMutex
	root      *os.Root
	directory *os.File
}

func openStore(dataDirectory string) (*store, error) {
	name := filepath.Join(dataDirectory, versionDirectory)
	if err := os.MkdirAll(name, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	root, err := os.OpenRoot(name)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	directory, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the data directory: %w", err), root.Close())
	}
	s := &store{dataDirectory: dataDirectory, root: root, directory: directory}
	if err := s.claim(); err != nil {
		return nil, errors.Join(fmt.Errorf("use the data directory %s: %w", dataDirectory, err), s.close())
	}
	// A directory that holds anything else is shared, and its mode is not ours to change.
	if entries, err := os.ReadDir(dataDirectory); err == nil && len(entries) == 1 {
		if info, err := os.Stat(dataDirectory); err == nil && owned(info) && info.Mode()&fs.ModeSticky == 0 {
			_ = os.Chmod(dataDirectory, 0o700) // the version directory is private in any case
		}
	}
	return s, nil
}

func owned(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

// claim locks the directory and makes it private. The kernel drops the lock when the process ends.
func (s *store) claim() error {
	opened, err := s.directory.Stat()
	if err != nil {
		return err
	}
	named, err := os.Lstat(s.root.Name())
	if err != nil {
		return err
	}
	if !os.SameFile(opened, named) || !owned(opened) {
		return fmt.Errorf("%s is a link or belongs to another user", s.root.Name())
	}
	err = syscall.Flock(int(s.directory.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("it is locked: another agent is already using it")
	}
	if err != nil {
		return fmt.Errorf("lock: %w", err)
	}
	return s.directory.Chmod(0o700)
}

func (s *store) close() error { return errors.Join(s.directory.Close(), s.root.Close()) }

// path returns where a file is, or the store itself for no name.
func (s *store) path(name string) string {
	return filepath.Join(s.dataDirectory, versionDirectory, name)
}

// gone reports whether the directory has been removed or moved away, so that the next start would not find it.
func (s *store) gone() bool {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	opened, err := s.directory.Stat()
	named, nameErr := os.Lstat(s.path(""))
	return errors.Is(nameErr, fs.ErrNotExist) || errors.Is(nameErr, syscall.ENOTDIR) || err == nil && nameErr == nil && !os.SameFile(opened, named)
}

// reopen makes the directory again if need be, locks it, and returns the profiles that it has.
func (s *store) reopen() ([]*file, error) {
	fresh, err := openStore(s.dataDirectory)
	if err != nil {
		return nil, err
	}
	defer func() { _ = fresh.close() }() // by then it has the old handles, if all went well
	files, err := fresh.list()
	if err == nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.root, s.directory, fresh.root, fresh.directory = fresh.root, fresh.directory, s.root, s.directory
	}
	return files, err
}

func (s *store) open(name string) (*os.File, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.root.Open(name)
}

func (s *store) subdirectory(name string) (*os.Root, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if err := s.root.MkdirAll(name, 0o700); err != nil {
		return nil, err
	}
	return s.root.OpenRoot(name)
}

func (s *store) remove(name string) error {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.root.Remove(name)
}

// overwrite replaces a small file's content in place, which needs no room on the disk once the file has some.
func (s *store) overwrite(name string, data []byte) error {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	f, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	before, err := f.Stat()
	if err == nil {
		_, err = f.Write(data)
	}
	if err == nil && before.Size() != int64(len(data)) {
		err = errors.Join(f.Truncate(int64(len(data))), s.directory.Sync())
	}
	return errors.Join(err, f.Sync(), f.Close())
}

// isFull reports whether an error is for want of room, which passes by itself.
func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// list returns the profiles, and removes what an interrupted write left. Nothing else may have the store yet.
func (s *store) list() ([]*file, error) {
	entries, err := fs.ReadDir(s.root.FS(), ".")
	if err != nil {
		return nil, fmt.Errorf("list the history: %w", err)
	}
	var files []*file
	for _, entry := range entries {
		name, temporary := strings.CutSuffix(entry.Name(), durable.TemporarySuffix)
		f := parseName(name)
		if f == nil || !entry.Type().IsRegular() {
			continue
		}
		if temporary {
			_ = s.root.Remove(entry.Name()) // it is never read, so it may as well stay
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, fmt.Errorf("list the history: %w", err)
		}
		f.size, files = info.Size(), append(files, f)
	}
	return files, nil
}

// write makes a file appear whole or not at all, and returns once it would survive a power cut.
func (s *store) write(name string, data []byte) error {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return durable.Write(s.root, s.directory, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// setAside moves a damaged file out of the history and returns where it is. Only the latest few are kept.
func (s *store) setAside(name string) (string, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if err := s.root.MkdirAll(damagedDirectory, 0o700); err != nil {
		return "", err
	}
	earlier, err := fs.ReadDir(s.root.FS(), damagedDirectory)
	if err != nil {
		return "", err
	}
	for _, entry := range earlier[:max(0, len(earlier)+1-maxDamagedFiles)] {
		if err := s.root.Remove(path.Join(damagedDirectory, entry.Name())); err != nil {
			return "", err
		}
	}
	aside := path.Join(damagedDirectory, fmt.Sprintf("%d_%s.damaged", time.Now().Unix(), name))
	return s.path(aside), s.root.Rename(name, aside)
}
