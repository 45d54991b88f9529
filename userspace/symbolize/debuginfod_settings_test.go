package symbolize

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

// fetches reports whether a new client, with a cache of its own, gets the debug file of the program in a directory.
func fetches(t *testing.T, directory string, urls ...string) bool {
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	file := open(t, filepath.Join(directory, "shop"), useServers(t, 0, urls...))
	file.DebugFile()
	awaitDownloads(file)
	return file.DebugFile() != nil
}

func TestDebuginfodVariables(t *testing.T) {
	directory := workshop(t, buildSeparate)
	served := must(os.ReadFile(filepath.Join(directory, "served")))
	send := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(served) }
	plain := serve(t, send)

	t.Run("headers", func(t *testing.T) {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "Bearer a:b" && r.Header.Get("X-Team") == "shop" {
				send(w, r)
			}
		})
		headers := testkit.TempFile(t, "headers", "Authorization: Bearer a:b\r\n \nno header\nX-Team:shop")
		if t.Setenv("DEBUGINFOD_HEADERS_FILE", headers); !fetches(t, directory, url) {
			t.Error("the headers were not sent")
		}
	})
	t.Run("size", func(t *testing.T) {
		for limit, want := range map[int]bool{len(served) - 1: false, len(served): true, 0: true} {
			if t.Setenv("DEBUGINFOD_MAXSIZE", strconv.Itoa(limit)); fetches(t, directory, plain) != want {
				t.Errorf("with a limit of %d, fetching %d bytes is not %v", limit, len(served), want)
			}
		}
	})
	// This server is never silent, and would be done after some seconds.
	slow := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < 100 && r.Context().Err() == nil; i++ {
			_, _ = w.Write(served[i*len(served)/100 : (i+1)*len(served)/100])
			_ = http.NewResponseController(w).Flush()
			time.Sleep(200 * time.Millisecond)
		}
	})
	for _, variable := range []string{"DEBUGINFOD_TIMEOUT", "DEBUGINFOD_MAXTIME"} {
		t.Run(variable, func(t *testing.T) {
			if t.Setenv(variable, "1"); fetches(t, directory, slow) {
				t.Error("the slow server was waited for")
			}
			if t.Setenv(variable, "0"); !fetches(t, directory, plain) {
				t.Error("zero is a limit")
			}
		})
	}
	t.Run("file", func(t *testing.T) {
		tree := filepath.Join(t.TempDir(), "a b")
		place := filepath.Join(tree, "buildid", open(t, filepath.Join(directory, "shop"), Options{}).whole.BuildID)
		check(t, errors.Join(os.MkdirAll(place, 0o700), os.WriteFile(place+"/debuginfo", served, 0o600)))
		if !fetches(t, directory, "file://"+strings.ReplaceAll(tree, " ", "%20")+"/") || fetches(t, directory, "file://"+t.TempDir()) {
			t.Error("the file is not found, or is found where it is not")
		}
		away := serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "file://"+directory+"/served", http.StatusFound)
		})
		if fetches(t, directory, away) {
			t.Error("a server led to a local file")
		}
	})
	t.Run("signatures", func(t *testing.T) {
		unsigned := serve(t, func(http.ResponseWriter, *http.Request) {
			t.Error("a server was asked whose answer cannot be verified")
		})
		if fetches(t, directory, "ima:enforcing", unsigned, "ima:ignore") ||
			!fetches(t, directory, "ima:enforcing", unsigned, "ima:ignore", plain) || !fetches(t, directory, plain, "ima:enforcing", unsigned) {
			t.Error("a policy holds for other servers than those after it")
		}
	})
}

func TestDebuginfodCacheIsCleaned(t *testing.T) {
	directory, cache, outside := workshop(t, buildSeparate), t.TempDir(), t.TempDir()
	t.Setenv("DEBUGINFOD_CACHE_PATH", cache)
	write := func(path, text string, age time.Duration) string {
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
		check(t, os.Chtimes(path, time.Now().Add(-age), time.Now().Add(-age)))
		return path
	}
	id := func(digit string) string { return filepath.Join(cache, strings.Repeat(digit, 40)) }
	write(cache+"/max_unused_age_s", "7200\n", 0)
	write(id("a")+"/debuginfo", "x", 3*time.Hour)
	kept := []string{
		write(id("b")+"/debuginfo", "x", time.Hour), write(id("b")+"/notes", "x", 3*time.Hour),
		write(cache+"/other/debuginfo", "x", 3*time.Hour), write(outside+"/debuginfo", "x", 3*time.Hour),
	}
	check(t, os.Symlink(outside, id("c")))
	url := serve(t, http.NotFound)
	for _, lastCleaned := range []time.Duration{time.Hour, 25 * time.Hour} {
		write(cache+"/cache_clean_interval_s", "86400", lastCleaned)
		options := useServers(t, 0, url)
		open(t, filepath.Join(directory, "shop"), options).DebugFile()
		options.Debuginfod.running.Wait()
		if _, err := os.Stat(id("a")); errors.Is(err, fs.ErrNotExist) != (lastCleaned > 24*time.Hour) {
			t.Errorf("%v after the last cleaning, the unused file's directory has %v", lastCleaned, err)
		}
	}
	for _, path := range kept {
		must(os.Stat(path))
	}
}
