package symbolize

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

// buildSeparate leaves a stripped library in "shop", and its debug file in "served".
const buildSeparate = buildFull + "; " + separate + "mv shop.debug served; "

func useServers(t *testing.T, patience time.Duration, urls ...string) Options {
	t.Setenv("DEBUGINFOD_URLS", strings.Join(urls, " "))
	client := NewDebuginfod(patience)
	t.Cleanup(client.Close)
	return Options{Debuginfod: client}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestRealDebuginfod(t *testing.T) {
	if !testkit.ConfinedWithLoopback(t) {
		return
	}
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	directory := workshop(t, buildFull+"; cp full twin; dwz -m common -M /nowhere/common full twin; "+
		separate+"mkdir served; mv shop.debug common served")
	url := testkit.Debuginfod(t, filepath.Join(directory, "served"), 2)
	dead := fmt.Sprintf("http://%s", closedPort(t))
	file := open(t, filepath.Join(directory, "shop"), useServers(t, time.Minute, dead, serve(t, silent), url))
	awaitDownloads(file)
	requireMarks(t, file, "library.c")
	if file.index.alternate == nil {
		t.Error("the dwz file was not fetched")
	}
	// The cache serves with no server.
	requireMarks(t, open(t, filepath.Join(directory, "shop"), useServers(t, 0, dead)), "library.c")
}

func closedPort(t *testing.T) net.Addr {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	check(t, listener.Close())
	return listener.Addr()
}

// awaitDownloads waits however slow the machine is, which look-ups do not.
func awaitDownloads(file *File) {
	for file.Downloading() {
		file.options.Debuginfod.running.Wait()
	}
}

func TestLookupWaitsForAServerThatAnswers(t *testing.T) {
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	directory := workshop(t, buildSeparate)
	options := useServers(t, time.Minute, serve(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(50 * time.Millisecond)
		http.ServeFile(w, r, filepath.Join(directory, "served"))
	}))
	requireMarks(t, open(t, filepath.Join(directory, "shop"), options), "library.c")
}

func TestSlowServerDelaysOnlyTheNames(t *testing.T) {
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	directory, release := workshop(t, buildSeparate), make(chan struct{})
	options := useServers(t, 50*time.Millisecond, serve(t, func(w http.ResponseWriter, r *http.Request) {
		<-release
		http.ServeFile(w, r, filepath.Join(directory, "served"))
	}))
	file := open(t, filepath.Join(directory, "shop"), options)
	if file.DebugFile() != nil || !file.Downloading() || len(missingMarks(file, "library.c")) == 0 || options.Debuginfod.patience > 0 {
		t.Errorf("names before the server answered, or %v of patience left", options.Debuginfod.patience)
	}
	close(release)
	awaitDownloads(file)
	requireMarks(t, file, "library.c")
}

func TestBadAnswersAreNotCached(t *testing.T) {
	directory := workshop(t, buildSeparate+"gcc -g -fPIC -shared library.c -o other")
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		requests int32
	}{
		"another file": {func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, filepath.Join(directory, "other")) }, 2},
		"cut short":    {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") }, 2},
		"not found":    {http.NotFound, 1},
	} {
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		var requests atomic.Int32
		options := useServers(t, 0, serve(t, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			c.handler(w, r)
		}))
		for range 2 {
			file := open(t, filepath.Join(directory, "shop"), options)
			if awaitDownloads(file); file.DebugFile() != nil {
				t.Errorf("%s: a debug file was accepted", name)
			}
		}
		if requests.Load() != c.requests {
			t.Errorf("%s: %d requests, want %d", name, requests.Load(), c.requests)
		}
	}
}
