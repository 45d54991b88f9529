package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// versionDirectory is named for the format, so that releases with different formats never misread each other.
	versionDirectory = "v1"
	damagedDirectory = "damaged"
	temporarySuffix  = ".tmp"
	maxDamagedFiles  = 16
)

// store is the locked directory that holds the files.
type store struct {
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
	s := &store{root, directory}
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

// list returns the profiles, and removes what an interrupted write left.
func (s *store) list() ([]*file, error) {
	entries, err := fs.ReadDir(s.root.FS(), ".")
	if err != nil {
		return nil, fmt.Errorf("list the history: %w", err)
	}
	var files []*file
	for _, entry := range entries {
		name, temporary := strings.CutSuffix(entry.Name(), temporarySuffix)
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
	temporary := name + temporarySuffix
	f, err := s.root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = s.root.Rename(temporary, name)
	}
	if err != nil {
		_ = s.root.Remove(temporary) // the next start removes it otherwise
		return err
	}
	return s.directory.Sync()
}

// setAside moves a damaged file out of the history and returns where it is. Only the latest few are kept.
func (s *store) setAside(name string) (string, error) {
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
	return filepath.Join(s.root.Name(), aside), s.root.Rename(name, aside)
}
