package symbolize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	maxDownloads = 4
	maxQueued    = 1024
	// leastProgress is what a server must send within each timeout.
	leastProgress = 100 << 10
	// Look-ups stop waiting for servers that have been silent for so long.
	maxWaitSilence = 5 * time.Second
	// retryAfter is how long a server that cannot be reached is left alone.
	retryAfter = 10 * time.Minute
)

var errNotServed = errors.New("no such file on the server")

// Debuginfod downloads debug files in the background, into the cache that elfutils and gdb use.
// One serves any number of Files. A nil Debuginfod downloads nothing.
type Debuginfod struct {
	debuginfodSettings
	cache   debuginfodCache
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
	// cleaned is when we last looked whether the cache is due to be cleaned.
	cleaned time.Time
}

type download struct {
	// path holds the file once done is closed, if any server had it.
	path string
	done chan struct{}
}

// NewDebuginfod returns a client of the servers in $DEBUGINFOD_URLS, or nil if there are none. The other
// variables of debuginfod-client-config(7) apply too. It verifies no signature, and so asks no server that needs one.
// All look-ups together wait for downloads no longer than patience, and not for a server that has fallen silent.
// A file that arrives later is used from then on.
func NewDebuginfod(patience time.Duration) *Debuginfod {
	settings := readDebuginfodSettings()
	// What elfutils has verified and put into the cache serves even if no server may be asked.
	if len(settings.servers) == 0 && !settings.enforcing {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &Debuginfod{debuginfodSettings: settings, cache: findDebuginfodCache(), ctx: ctx, cancel: cancel, slots: make(chan struct{}, maxDownloads),
		patience: patience, downloads: map[string]*download{}, downUntil: map[string]time.Time{}}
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
	job := &download{path: d.cache.path(buildID, "debuginfo"), done: make(chan struct{})}
	cached := d.cache.has(job.path, insist)
	if time.Since(d.cleaned) > time.Minute && d.ctx.Err() == nil {
		d.cleaned = time.Now()
		d.cache.cleanIfDue()
		cached = cached && d.cache.has(job.path, insist)
	}
	if cached || len(d.servers) == 0 || len(d.downloads) >= maxQueued || d.ctx.Err() != nil {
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
	ctx, cancel := context.WithTimeout(d.ctx, d.maxTime)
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
	if missing {
		d.cache.noteMissing(path)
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
	watchdog := time.AfterFunc(d.timeout, cancel)
	defer watchdog.Stop()
	response, err := d.ask(ctx, server+"/buildid/"+buildID+"/debuginfo")
	if err != nil {
		if all.Err() == nil {
			d.mu.Lock()
			d.downUntil[server] = time.Now().Add(retryAfter)
			d.mu.Unlock()
		}
		return err
	}
	defer func() { _ = response.Body.Close() }()
	received := 0
	body := progressReader{response.Body, func(bytes int) {
		if received += bytes; received >= leastProgress {
			received = 0
			watchdog.Reset(d.timeout)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.heard = time.Now()
	}}
	body.progress(0)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return errNotServed
	case response.StatusCode != http.StatusOK || response.ContentLength > d.maxSize:
		return fmt.Errorf("%s answered %s with %d bytes", server, response.Status, response.ContentLength)
	}
	// Waiting for another server's turn to end is no fault of this one.
	if !claim.TryLock() {
		watchdog.Stop()
		claim.Lock()
		watchdog.Reset(d.timeout)
	}
	defer claim.Unlock()
	return d.cache.store(body, d.maxSize, buildID, path)
}

// ask gives only a file: address a client that reads files, so that no server can redirect to one.
func (d *Debuginfod) ask(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if request.URL.Scheme == "file" {
		return http.NewFileTransport(http.Dir("/")).RoundTrip(request)
	}
	request.Header, request.Host = d.headers.Clone(), cmp.Or(d.headers.Get("Host"), request.Host)
	if d.maxSize != defaultMaxSize && d.maxSize != noSizeLimit {
		request.Header.Set("X-Debuginfod-Maxsize", strconv.FormatInt(d.maxSize, 10)) // spares the server the sending
	}
	return http.DefaultClient.Do(request)
}

type progressReader struct {
	io.Reader
	progress func(bytes int)
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.progress(n)
	return n, err
}
