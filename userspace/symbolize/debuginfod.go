package symbolize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	maxDownloads    = 4
	maxQueued       = 1024
	maxDownloadSize = 4 << 30
	maxDownloadTime = 10 * time.Minute
	// A download is given up when its server is silent for maxSilence. Look-ups stop waiting for it sooner.
	maxSilence     = 90 * time.Second
	maxWaitSilence = 5 * time.Second
	// retryAfter is how long a missing file, or a server that cannot be reached, is left alone.
	retryAfter = 10 * time.Minute
)

var errNotServed = errors.New("no such file on the server")

// Debuginfod downloads debug files in the background, into the cache that elfutils and gdb use.
// One serves any number of Files. A nil Debuginfod downloads nothing.
type Debuginfod struct {
	servers []string
	cache   string
	ctx     context.Context
	cancel  context.CancelFunc
	slots   chan struct{}
	running sync.WaitGroup

	mu        sync.Mutex
	patience  time.Duration
	downloads map[string]*download
	downUntil map[string]time.Time
	// heard is when a server last sent anything, or was first asked after a pause.
	heard time.Time
}

type download struct {
	// path holds the file once done is closed, if any server had it.
	path string
	done chan struct{}
}

// NewDebuginfod returns a client of the servers in $DEBUGINFOD_URLS, or nil if there are none.
// All look-ups together wait for downloads no longer than patience, and not for a server that has fallen silent.
// A file that arrives later is used from then on.
func NewDebuginfod(patience time.Duration) *Debuginfod {
	var servers []string
	for server := range strings.FieldsSeq(os.Getenv("DEBUGINFOD_URLS")) {
		if !strings.HasPrefix(server, "ima:") { // a signature policy, not a server
			if !strings.Contains(server, "://") {
				server = "http://" + server
			}
			servers = append(servers, strings.TrimRight(server, "/"))
		}
	}
	if len(servers) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &Debuginfod{servers: servers, cache: cacheDirectory(), ctx: ctx, cancel: cancel, slots: make(chan struct{}, maxDownloads),
		patience: patience, downloads: map[string]*download{}, downUntil: map[string]time.Time{}}
}

func cacheDirectory() string {
	if directory := os.Getenv("DEBUGINFOD_CACHE_PATH"); directory != "" {
		return directory
	}
	base, err := os.UserCacheDir()
	if err != nil {
		base = "/var/cache" // a service has no home
	}
	return filepath.Join(base, "debuginfod_client")
}

// Close abandons the downloads under way.
func (d *Debuginfod) Close() {
	if d == nil {
		return
	}
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.running.Wait()
}

// start returns the download of a debug file, which may have ended already, or nil.
func (d *Debuginfod) start(buildID string, insist bool) *download {
	if d == nil || !isBuildID(buildID) {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if known := d.downloads[buildID]; known != nil {
		return known
	}
	job := &download{path: filepath.Join(d.cache, buildID, "debuginfo"), done: make(chan struct{})}
	// An empty file records that no server had it.
	info, err := os.Stat(job.path)
	if err == nil && (info.Size() > 0 || !insist && time.Since(info.ModTime()) < retryAfter) || len(d.downloads) >= maxQueued || d.ctx.Err() != nil {
		close(job.done)
		return job
	}
	if len(d.downloads) == 0 {
		d.heard = time.Now()
	}
	d.downloads[buildID] = job
	d.running.Go(func() {
		d.slots <- struct{}{}
		d.fetch(buildID, job.path)
		<-d.slots
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.downloads, buildID)
		close(job.done)
	})
	return job
}

func (job *download) ended() bool {
	select {
	case <-job.done:
		return true
	default:
		return false
	}
}

// wait returns when the download has ended, the patience is spent or the servers are silent.
func (d *Debuginfod) wait(job *download) {
	for spent := time.Duration(0); !job.ended(); {
		d.mu.Lock()
		d.patience -= spent
		allowed := min(d.patience, maxWaitSilence-time.Since(d.heard))
		d.mu.Unlock()
		if allowed <= 0 {
			return
		}
		began := time.Now()
		select {
		case <-job.done:
			d.mu.Lock()
			d.patience -= time.Since(began)
			d.mu.Unlock()
		case <-time.After(allowed):
			spent = allowed
		}
	}
}

// fetch asks all servers at once, so that a dead one does not stand in the way of the next.
func (d *Debuginfod) fetch(buildID, path string) {
	ctx, cancel := context.WithTimeout(d.ctx, maxDownloadTime)
	defer cancel()
	results := make(chan error, len(d.servers))
	var claim sync.Mutex
	for _, server := range d.servers {
		go func() {
			err := d.fetchFrom(ctx, server, buildID, path, &claim)
			if err == nil {
				cancel()
			}
			results <- err
		}()
	}
	missing := true
	for range d.servers {
		missing = errors.Is(<-results, errNotServed) && missing
	}
	if missing && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.Remove(path)
		if marker, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_ = marker.Close()
		}
	}
}

// fetchFrom holds claim while it receives the file, so that only one server sends it at a time.
func (d *Debuginfod) fetchFrom(all context.Context, server, buildID, path string, claim *sync.Mutex) error {
	d.mu.Lock()
	down := time.Now().Before(d.downUntil[server])
	d.mu.Unlock()
	if down {
		return fmt.Errorf("%s is down", server)
	}
	ctx, cancel := context.WithCancel(all)
	defer cancel()
	watchdog := time.AfterFunc(maxSilence, cancel)
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/buildid/"+buildID+"/debuginfo", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		if all.Err() == nil {
			d.mu.Lock()
			d.downUntil[server] = time.Now().Add(retryAfter)
			d.mu.Unlock()
		}
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body := progressReader{response.Body, func() {
		watchdog.Reset(maxSilence)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.heard = time.Now()
	}}
	body.progress()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return errNotServed
	case response.StatusCode != http.StatusOK || response.ContentLength > maxDownloadSize:
		return fmt.Errorf("%s answered %s with %d bytes", server, response.Status, response.ContentLength)
	}
	claim.Lock()
	defer claim.Unlock()
	return store(body, buildID, path)
}

type progressReader struct {
	io.Reader
	progress func()
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.progress()
	return n, err
}

// store puts a download into the cache, if it is whole and is the file that was asked for.
func store(body io.Reader, buildID, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "partial-")
	if err != nil {
		return err
	}
	defer func() {
		_ = partial.Close()
		_ = os.Remove(partial.Name())
	}()
	size, err := io.Copy(partial, io.LimitReader(body, maxDownloadSize+1))
	if err != nil {
		return err
	}
	if file, err := elffile.Open(partial, size); err != nil || size > maxDownloadSize || file.BuildID() != buildID {
		return errors.New("the server sent another file")
	}
	return os.Rename(partial.Name(), path)
}
