package collector

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/ghc"
	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	// openPatience bounds the wait for a file on a hung file system.
	openPatience = 2 * time.Second
	// A file that a live process has refused us this often is given up.
	maxOpenFailures = 3
)

// file is a file that the kernel has met. It has several ids if it could not be opened the first time.
type file struct {
	key  kernel.FileKey
	path string
	// content is nil until the file is open.
	content atomic.Pointer[content]

	// Only a harvest uses these.
	names     map[uint32]*stack.Location
	nameBytes int64
	// olderNames were last used before names was begun. They go when it is begun again.
	olderNames  map[uint32]*stack.Location
	olderBytes  int64
	provisional bool // some names were made while a debug file was on its way
	runtime     *ghc.Runtime
	lastSampled time.Time
	lastUser    int

	mutex     sync.Mutex
	ids       []kernel.FileID
	announced time.Time
	opening   chan struct{} // closed when the latest attempt is over
	failures  int
	root      *sharedRoot
	table     *kernel.Place
	handOvers int64
	compiling bool
	// A file is withdrawn from the kernel first, and discarded once its last stacks have their names.
	withdrawn, discarded bool
}

// await returns the file's content, or nil if it cannot be opened. A nil file has none.
func (f *file) await() *content {
	if f == nil {
		return nil
	}
	if content := f.content.Load(); content != nil {
		return content
	}
	f.mutex.Lock()
	opening, deadline := f.opening, f.announced.Add(openPatience)
	f.mutex.Unlock()
	select {
	case <-opening:
	case <-time.After(time.Until(deadline)):
	}
	return f.content.Load()
}

// sharedRoot is the root directory of some processes. Holding it keeps a container's files after it has exited.
type sharedRoot struct {
	id    uint64
	root  atomic.Pointer[proc.Root]
	users int
}

// open opens a file in the root. A nil root has none.
func (s *sharedRoot) open(path string) (*os.File, error) {
	if s != nil {
		if root := s.root.Load(); root != nil {
			return root.Open(path)
		}
	}
	return nil, os.ErrNotExist
}

// files holds every file that the kernel knows, and keeps the kernel's view of each up to date.
type files struct {
	kernel    *kernel.Kernel
	counters  *counters
	symbolize symbolize.Options
	limit     int64
	most      int
	// crowded is ready when a harvest should come early.
	crowded   chan struct{}
	compiling chan struct{}

	tableBytes  atomic.Int64
	refused     atomic.Bool
	lastHarvest time.Time
	namesAge    int // in harvests

	mutex  sync.Mutex
	ids    map[kernel.FileID]*file
	keys   map[kernel.FileKey]*file
	roots  map[uint64]*sharedRoot
	lastID kernel.FileID
}

func newFiles(k *kernel.Kernel, options *Options, counters *counters) *files {
	return &files{
		kernel: k, counters: counters, limit: options.MemoryLimit, most: mostFiles(), lastID: kernel.FirstOwnFileID,
		symbolize: symbolize.Options{DebugDirs: options.DebugDirs, Debuginfod: symbolize.NewDebuginfod(options.DebuginfodWait)},
		crowded:   make(chan struct{}, 1), compiling: make(chan struct{}, maxCompiles),
		ids: map[kernel.FileID]*file{}, keys: map[kernel.FileKey]*file{}, roots: map[uint64]*sharedRoot{},
	}
}

func (fs *files) byID(id kernel.FileID) *file {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	return fs.ids[id]
}

// announced starts to open a file.
func (fs *files) announced(record *kernel.File) {
	fs.mutex.Lock()
	f := fs.keys[record.Key]
	if f == nil {
		f = &file{key: record.Key, path: record.Path}
		fs.keys[record.Key] = f
	}
	fs.ids[record.ID] = f
	if len(fs.keys) > fs.most {
		fs.askForRoom()
	}
	opening := make(chan struct{})
	f.mutex.Lock()
	earlier := f.opening
	f.ids, f.announced, f.opening = append(f.ids, record.ID), time.Now(), opening
	if f.root == nil || f.root.root.Load() == nil {
		fs.releaseRoot(f.root)
		f.root = fs.holdRoot(record.Root)
	}
	root := f.root
	f.mutex.Unlock()
	fs.mutex.Unlock()
	go func() {
		defer close(opening)
		fs.open(f, record, root)
		if earlier != nil {
			<-earlier
		}
	}()
}

func (fs *files) askForRoom() {
	select {
	case fs.crowded <- struct{}{}:
	default:
	}
}

func (fs *files) holdRoot(id uint64) *sharedRoot {
	if fs.roots[id] == nil {
		fs.roots[id] = &sharedRoot{id: id}
	}
	fs.roots[id].users++
	return fs.roots[id]
}

func (fs *files) releaseRoot(shared *sharedRoot) {
	if shared == nil {
		return
	}
	if shared.users--; shared.users == 0 {
		delete(fs.roots, shared.id)
		if root := shared.root.Swap(nil); root != nil {
			_ = root.Close()
		}
	}
}

func (fs *files) open(f *file, record *kernel.File, shared *sharedRoot) {
	content := f.content.Load()
	if content == nil {
		content = fs.openContent(record, shared)
	}
	alive := content == nil && isAlive(record.PID)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if content != nil && content != f.content.Load() && (f.discarded || !f.content.CompareAndSwap(nil, content)) {
		content.close()
	}
	if alive {
		f.failures++
	}
	fs.publish(f)
}

// publish tells the kernel what is known of a file, whose mutex is held.
func (fs *files) publish(f *file) {
	if f.withdrawn {
		return
	}
	state := kernel.FileState{ID: f.ids[len(f.ids)-1], Table: f.table}
	switch content := f.content.Load(); {
	case content != nil:
		state.NotELF, state.TextOffset = content.isJIT.Load(), content.textOffset
		state.LoadedEnd, state.PartOffset = content.loadedEnd, content.partOffset
	case f.failures >= maxOpenFailures:
		state.Lost = true
	default:
		// The next process to map it may let us open it.
		_ = fs.kernel.ForgetFile(f.key)
		return
	}
	// If the map is full, walks in this file count as over budget.
	_ = fs.kernel.SetFile(f.key, state)
}

// adopt adds a file that the kernel has not met yet, with its table.
func (fs *files) adopt(key kernel.FileKey, path string, content *content) {
	if f := fs.add(key, path, content, nil); f != nil {
		f.mutex.Lock()
		begun := f.compiling || f.table != nil
		f.compiling = f.table == nil
		f.mutex.Unlock()
		if !begun {
			fs.compile(f)
		}
	}
}

// add gives a file an id of our own and tells the kernel, or returns nil if it is known. The root may be nil.
func (fs *files) add(key kernel.FileKey, path string, content *content, root *sharedRoot) *file {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if fs.keys[key] != nil {
		content.close()
		return nil
	}
	fs.lastID++
	f := &file{key: key, path: path, ids: []kernel.FileID{fs.lastID}, announced: time.Now()}
	if root != nil {
		f.root = fs.holdRoot(root.id)
	}
	f.content.Store(content)
	fs.keys[key], fs.ids[fs.lastID] = f, f
	if len(fs.keys) > fs.most {
		fs.askForRoom()
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	fs.publish(f)
	return f
}

func (fs *files) all() []*file {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	all := make([]*file, 0, len(fs.keys))
	for _, f := range fs.keys {
		all = append(all, f)
	}
	return all
}

func (fs *files) close() {
	all := fs.all()
	for _, f := range all {
		f.mutex.Lock()
		f.withdrawn = true
		f.mutex.Unlock()
	}
	fs.symbolize.Debuginfod.Close()
	for _, f := range all {
		fs.discard(f)
	}
}
