package symbolize

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/internal/elffile"
)

// debuginfodCache is the directory that elfutils and gdb use too. It has a directory for each build id.
type debuginfodCache string

// The control files hold a number of seconds.
const (
	cleanIntervalFile = "cache_clean_interval_s"
	unusedAgeFile     = "max_unused_age_s"
	missAgeFile       = "cache_miss_s"
)

var controlDefaults = map[string]time.Duration{
	cleanIntervalFile: 24 * time.Hour, unusedAgeFile: 7 * 24 * time.Hour, missAgeFile: 10 * time.Minute,
}

func findDebuginfodCache() debuginfodCache {
	if directory := os.Getenv("DEBUGINFOD_CACHE_PATH"); directory != "" {
		return debuginfodCache(directory)
	}
	if home, err := os.UserHomeDir(); err == nil {
		older := filepath.Join(home, ".debuginfod_client_cache")
		if _, err := os.Stat(older); err == nil {
			return debuginfodCache(older)
		}
	}
	base, err := os.UserCacheDir()
	if err != nil {
		base = "/var/cache" // a service has no home
	}
	return debuginfodCache(filepath.Join(base, "debuginfod_client"))
}

func (c debuginfodCache) path(elements ...string) string {
	return filepath.Join(string(c), filepath.Join(elements...))
}

// control reads a control file, and makes it if it is missing.
func (c debuginfodCache) control(name string) time.Duration {
	text, err := os.ReadFile(c.path(name))
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(string(c), 0o700) == nil {
		if file, err := os.OpenFile(c.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = file.WriteString(strconv.Itoa(int(controlDefaults[name].Seconds())))
			_ = file.Close()
		}
	}
	seconds, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return controlDefaults[name]
	}
	return time.Duration(min(seconds, uint64(forever/time.Second))) * time.Second
}

// has reports whether there is no need to ask for a file. An empty one records that no server had it.
func (c debuginfodCache) has(path string, insist bool) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	if info.Size() == 0 {
		return !insist && time.Since(info.ModTime()) < c.control(missAgeFile)
	}
	_ = os.Chtimes(path, time.Now(), time.Time{}) // A mount with noatime would not note the use.
	return true
}

func (c debuginfodCache) noteMissing(path string) {
	if os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.Remove(path)
		if marker, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_ = marker.Close()
		}
	}
}

// cleanIfDue removes the files that have gone unused. The time of the interval's file says when that was last done.
// Since the directory may be another user's, it follows no link out of it, and keeps to the directories of build ids.
func (c debuginfodCache) cleanIfDue() {
	interval, unusedAge := c.control(cleanIntervalFile), c.control(unusedAgeFile)
	root, err := os.OpenRoot(string(c))
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	if info, err := root.Stat(cleanIntervalFile); err != nil || time.Since(info.ModTime()) < interval {
		return
	}
	_ = root.Chtimes(cleanIntervalFile, time.Time{}, time.Now())
	directories, _ := fs.ReadDir(root.FS(), ".")
	for _, directory := range directories {
		if !directory.IsDir() || !isBuildID(directory.Name()) {
			continue
		}
		files, _ := fs.ReadDir(root.FS(), directory.Name())
		removed := false
		for _, file := range files {
			path := filepath.Join(directory.Name(), file.Name())
			if info, err := root.Lstat(path); err == nil && isArtifact(info) && time.Since(lastUse(info)) >= unusedAge {
				removed = root.Remove(path) == nil || removed
			}
		}
		if removed {
			_ = root.Remove(directory.Name()) // fails unless it is empty
		}
	}
}

// isArtifact spares what no client has written, in case the cache is set to a directory with other things in it.
func isArtifact(info fs.FileInfo) bool {
	for _, prefix := range []string{"debuginfo", "executable", "source", "section", "hdr-", partialPrefix} {
		if info.Mode().IsRegular() && strings.HasPrefix(info.Name(), prefix) {
			return true
		}
	}
	return false
}

func lastUse(info fs.FileInfo) time.Time { return time.Unix(info.Sys().(*syscall.Stat_t).Atim.Unix()) }

const partialPrefix = "partial-"

// store puts a download into the cache, if it is whole and is the file that was asked for.
func (c debuginfodCache) store(body io.Reader, maxSize int64, buildID, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return err
	}
	defer func() {
		_ = partial.Close()
		_ = os.Remove(partial.Name())
	}()
	size, err := io.Copy(partial, io.LimitReader(body, maxSize+1))
	if err != nil {
		return err
	}
	if file, err := elffile.Open(partial, size); err != nil || size > maxSize || file.BuildID() != buildID {
		return errors.New("the server sent another file, or too large a one")
	}
	return os.Rename(partial.Name(), path)
}
