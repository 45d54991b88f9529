// Package parked samples the time that green threads wait. Such a thread holds no OS thread, so the kernel never sees
// it. This package reads each runtime's threads from the running process, which it neither stops nor probes, and
// keeps to a budget of CPU time.
package parked

import (
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	// The recorded processes are listed as often as takes one part in listingShare of a CPU, within these bounds.
	listingShare                  = 200
	shortestListing, longestPause = 20 * time.Millisecond, time.Second
	// A process with no runtime may yet load one. It is searched again at twice its age, or after this long.
	longestSearchPause = time.Minute
	// patience bounds the wait for a process whose files or memory do not answer, or that has very many threads.
	patience = 5 * time.Second
)

// Options say what to sample.
type Options struct {
	// Processes lists those to follow. If it is nil, that is all but our own.
	Processes func() []int
	// Label, unless nil, gives a process's labels or has it left out. It is called from many goroutines.
	Label func(pid int) (labels map[string]string, keep bool)
	// Tick is the mean time between two looks at a thread, while the budget allows.
	Tick     time.Duration
	Runtimes runtimes.List
	Options  runtimes.Options
	// Symbols has a debuginfod client that the sampler takes over. Limit bounds the bytes of symbols.
	Symbols symbolize.Options
	Limit   int64
}

// Sampler follows the green threads of some processes. Its methods must not run at the same time.
type Sampler struct {
	options Options
	files   *files
	namer   *naming.Namer
	// origin is nil before Begin, and end is zero until quit is about to be closed.
	origin  atomic.Pointer[time.Time]
	end     atomic.Int64
	quit    chan struct{}
	running sync.WaitGroup
	// candidates is used by one listing at a time.
	candidates map[int]*candidate
	watching   atomic.Int32

	mutex    sync.Mutex
	watchers []*watcher
	notes    map[string]bool
	hasFound bool
}

// candidate is a process that may have a runtime.
type candidate struct {
	executable string
	// Its age counts from noticed, and search is when it is next due to be searched.
	noticed, search time.Time
	// busy is set while it is searched or watched. The times then belong to the goroutine that does so.
	busy atomic.Bool
}

// New reads the threads of the processes that there are now, so that even a short recording has them all.
// The sampler must be closed.
func New(options Options) *Sampler {
	cache := naming.NewFiles(naming.Options{Runtimes: options.Runtimes, Symbols: options.Symbols, Limit: options.Limit})
	s := &Sampler{
		options: options, namer: naming.NewNamer(cache, options.Options), quit: make(chan struct{}), notes: map[string]bool{},
		files: &files{
			cache: cache, symbols: options.Symbols, runtimes: options.Runtimes, held: map[source.FileKey]*file{}, plain: map[source.FileKey]bool{},
		},
	}
	s.list()
	return s
}

// Begin starts the clock.
func (s *Sampler) Begin() {
	s.origin.Store(new(time.Now()))
	s.running.Go(func() {
		for pause := shortestListing; ; pause = min(max(s.list()*listingShare, shortestListing), longestPause) {
			select {
			case <-s.quit:
				return
			case <-time.After(pause):
			}
		}
	})
}

// at returns a time on the sampler's clock, which stands still before Begin and after Stop.
func (s *Sampler) at(moment time.Time) time.Duration {
	if end := s.end.Load(); end != 0 {
		return time.Duration(end)
	} else if origin := s.origin.Load(); origin != nil {
		return max(0, moment.Sub(*origin))
	}
	return 0
}

func (s *Sampler) now() time.Duration { return s.at(time.Now()) }

// list starts to follow the processes that are new, and returns the time that finding them took.
func (s *Sampler) list() time.Duration {
	began := time.Now()
	var pids []int
	if s.options.Processes != nil {
		pids = s.options.Processes()
	} else {
		pids, _ = proc.Processes()
		pids = slices.DeleteFunc(pids, func(pid int) bool { return pid == os.Getpid() })
	}
	listed := make(map[int]*candidate, len(pids))
	for _, pid := range pids {
		executable, err := proc.Executable(pid)
		switch c := s.candidates[pid]; {
		case c != nil && (c.busy.Load() || c.executable == executable):
			listed[pid] = c
		case err == nil:
			listed[pid] = &candidate{executable: executable, noticed: began}
		case errors.Is(err, os.ErrPermission):
			s.note(refusedNote)
		}
	}
	s.candidates = listed
	cost := time.Since(began)
	for _, pid := range slices.Sorted(maps.Keys(listed)) {
		if c := listed[pid]; !c.busy.Load() && !began.Before(c.search) && s.end.Load() == 0 {
			c.busy.Store(true)
			searched := make(chan struct{})
			s.running.Go(func() { s.follow(pid, c, began, sync.OnceFunc(func() { close(searched) })) })
			select {
			case <-searched:
			case <-time.After(patience):
			}
		}
	}
	return cost
}

// follow seeks a runtime in a process, and watches it for as long as it can. The listing waits for it to be ready.
func (s *Sampler) follow(pid int, c *candidate, listed time.Time, ready func()) {
	defer ready()
	defer c.busy.Store(false)
	w := s.newWatcher(pid, listed, ready)
	if w == nil {
		c.search = listed.Add(min(listed.Sub(c.noticed), longestSearchPause))
		return
	}
	if s.origin.Load() != nil {
		ready()
	}
	s.mutex.Lock()
	s.watchers, s.hasFound = append(s.watchers, w), true
	s.mutex.Unlock()
	s.watching.Add(1)
	defer s.watching.Add(-1)
	w.run(ready)
	c.noticed = time.Now()
}

func (s *Sampler) newWatcher(pid int, listed time.Time, ready func()) *watcher {
	w := &watcher{sampler: s, failing: -1, space: &space{pid: pid, files: s.files, options: s.options.Options, opened: map[proc.Mapping]*file{}}}
	w.ledger.waits, w.discovered = map[string]*wait{}, s.at(listed)
	threads, err := w.findScheduler()
	if w.isDormant(threads) {
		ready()
		threads = w.outwait(threads)
	}
	keep := threads != nil || err != nil
	if keep && s.options.Label != nil {
		w.labels, keep = s.options.Label(pid)
	}
	if keep && err != nil {
		s.note(missingNote, w.name, err)
	}
	if w.threads = threads; !keep || err != nil {
		w.close()
		return nil
	}
	return w
}

// Stop ends the sampling. What has been counted is still there for Take.
func (s *Sampler) Stop() {
	if !s.end.CompareAndSwap(0, int64(max(1, s.now()))) {
		return
	}
	close(s.quit)
	done := make(chan struct{})
	go func() {
		s.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

// Close leaves the locations valid.
func (s *Sampler) Close() {
	s.Stop()
	s.files.closeUnused(true)
	s.files.cache.Close()
	s.namer.Close()
}
