// Package naming holds the one cache of open files and the one namer, for recordings, the agent and dump.
//
// Locks are taken in the order Files.mutex, File.mutex, and neither is held across I/O on a file. What only the namer
// uses has no lock: Namer, WithdrawCold, Free, TrimSymbols and DropSymbols must never run at the same time.
package naming

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/excerpt"
	"github.com/stackweave/stackweave/userspace/internal/namecache"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	// openPatience bounds the wait for a file on a hung file system.
	openPatience = 2 * time.Second
	// A file that a live process has refused us this often is given up.
	maxOpenFailures = 3
)

// File is a file that a source has met. It has several ids if it could not be opened the first time.
type File struct {
	key  source.FileKey
	path string
	// cameBack says that it has been closed once for going cold.
	cameBack bool
	// content is nil until the file is open.
	content atomic.Pointer[content]

	// Only the namer uses these.
	names     map[uint32]*stack.Location
	nameBytes int64
	// olderNames were last used before names was begun. They go when it is begun again.
	olderNames  map[uint32]*stack.Location
	olderBytes  int64
	provisional bool // some names were made while a debug file was on its way
	log         *namecache.Log
	knownKey    namecache.Key
	deferral    deferral
	// found is what all runtimes have recognised, once isRecognised. builds has a bit for each that has a build.
	found        []runtimes.Found
	isRecognised bool
	builds       uint
	unread       *runtimes.Unread
	// isIntact is as of the last look-up.
	isIntact    bool
	lastSampled time.Time
	lastUser    int

	mutex     sync.Mutex
	ids       []source.FileID
	announced time.Time
	opening   chan struct{} // closed when the latest attempt is over
	failures  int
	root      *sharedRoot
	table     source.Table
	handOvers int64
	compiling bool
	// A file is withdrawn from the kernel first, and discarded once its last stacks have their names.
	withdrawn, discarded bool
}

// await returns the file's content, or nil if it cannot be opened. A nil file has none.
func (f *File) await() *content {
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

// Object waits for the file to be opened. It returns nil if that fails, or if it is no ELF file.
func (f *File) Object() *object.File {
	if content := f.await(); content != nil {
		return content.object
	}
	return nil
}

// Path is the first by which the file was met.
func (f *File) Path() string { return f.path }

// ID returns an id for frames in the file.
func (f *File) ID() source.FileID {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.ids[0]
}

// IDs returns all that frames in the file can have.
func (f *File) IDs() []source.FileID {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.ids)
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

// Options say what a cache serves.
type Options struct {
	// Mirror is kept up to date, and Walker is given tables. Either may be nil.
	Mirror source.Mirror
	Walker source.Walker
	// Runtimes are those that are on.
	Runtimes runtimes.List
	// Recognised, unless nil, is told of each build when its file is first stitched.
	Recognised func(path string, build runtimes.Build)
	Symbols    symbolize.Options
	// Names may be nil, and must be if Parallel is set.
	Names *namecache.Cache
	// Excerpts may be nil. With it, the frames of a request that MayDefer are deferred once their file has an excerpt.
	Excerpts *excerpt.Store
	// Limit bounds the bytes of tables and symbols.
	Limit int64
	// Parallel looks in all files at once, which takes more memory. KeepDWARF keeps what was decompressed for that.
	Parallel, KeepDWARF bool
}

// Files holds every file that a source knows, and keeps the source's view of each up to date.
type Files struct {
	options Options
	most    int
	// crowded is ready when a harvest should come early.
	crowded   chan struct{}
	compiling chan struct{}

	count, symbolBytes, evictions atomic.Int64

	// awaited counts the tables that have been earned and are not made yet.
	awaited     atomic.Int32
	tableBytes  atomic.Int64
	refused     atomic.Bool
	lastHarvest time.Time
	namesAge    int // in harvests
	// codeBytes is the part of symbolBytes that is script and JIT code.
	codeBytes int64

	mutex  sync.Mutex
	ids    map[source.FileID]*File
	keys   map[source.FileKey]*File
	closed map[source.FileKey]bool
	roots  map[uint64]*sharedRoot
	lastID source.FileID
}

// NewFiles returns an empty cache, which must be closed. It takes over the options' debuginfod client.
func NewFiles(options Options) *Files {
	if options.Mirror == nil {
		options.Mirror = noMirror{}
	}
	return &Files{
		options: options, most: mostFiles(), lastID: source.FirstOwnFileID,
		crowded: make(chan struct{}, 1), compiling: make(chan struct{}, maxCompiles),
		ids: map[source.FileID]*File{}, keys: map[source.FileKey]*File{}, roots: map[uint64]*sharedRoot{},
		closed: map[source.FileKey]bool{},
	}
}

type noMirror struct{}

func (noMirror) SetFile(source.FileKey, source.FileState) error  { return nil }
func (noMirror) ForgetFile(source.FileKey) error                 { return nil }
func (noMirror) KeyOfFile(file *os.File) (source.FileKey, error) { return keyOf(file), nil }

// Usage is what a cache holds. Files and SymbolBytes are as of the last TrimSymbols.
type Usage struct{ Files, TableBytes, SymbolBytes, Evictions int64 }

// Usage never waits.
func (fs *Files) Usage() Usage {
	return Usage{fs.count.Load(), fs.tableBytes.Load(), fs.symbolBytes.Load(), fs.evictions.Load()}
}

// Crowded is ready when the cache needs WithdrawCold soon.
func (fs *Files) Crowded() <-chan struct{} { return fs.crowded }

// ByID returns nil for a file that has been closed.
func (fs *Files) ByID(id source.FileID) *File {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	return fs.ids[id]
}

// Announced starts to open a file.
func (fs *Files) Announced(record *source.File) {
	fs.mutex.Lock()
	f := fs.keys[record.Key]
	if f == nil {
		f = &File{key: record.Key, path: record.Path, cameBack: fs.closed[record.Key]}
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

func (fs *Files) askForRoom() {
	select {
	case fs.crowded <- struct{}{}:
	default:
	}
}

func (fs *Files) holdRoot(id uint64) *sharedRoot {
	if fs.roots[id] == nil {
		fs.roots[id] = &sharedRoot{id: id}
	}
	fs.roots[id].users++
	return fs.roots[id]
}

func (fs *Files) releaseRoot(shared *sharedRoot) {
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

func (fs *Files) open(f *File, record *source.File, shared *sharedRoot) {
	content := f.content.Load()
	if content == nil {
		content = fs.openContent(record, shared)
	} else {
		_ = record.Opened.Close()
	}
	alive := content == nil && proc.IsAlive(record.PID)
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
func (fs *Files) publish(f *File) {
	if f.withdrawn {
		return
	}
	state := source.FileState{ID: f.ids[len(f.ids)-1], Table: f.table}
	switch content := f.content.Load(); {
	case content != nil:
		state.NotELF, state.TextOffset = content.isJIT.Load(), content.textOffset
		state.LoadedEnd, state.PartOffset, state.Runtime = content.loadedEnd, content.partOffset, content.described
	case f.failures >= maxOpenFailures:
		state.Lost = true
	default:
		// The next process to map it may let us open it.
		_ = fs.options.Mirror.ForgetFile(f.key)
		return
	}
	// If the map is full, walks in this file count as over budget.
	_ = fs.options.Mirror.SetFile(f.key, state)
}

// adopt adds a file that the kernel has not met yet, with its table.
func (fs *Files) adopt(key source.FileKey, path string, content *content) {
	if f := fs.add(key, path, content, nil); f != nil {
		f.mutex.Lock()
		begun := f.compiling || f.table != nil
		f.compiling = f.table == nil
		f.mutex.Unlock()
		if !begun && fs.options.Walker != nil {
			fs.compile(f)
		}
	}
}

// add gives a file an id of our own and tells the kernel, or returns nil if it is known. The root may be nil.
func (fs *Files) add(key source.FileKey, path string, content *content, root *sharedRoot) *File {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if fs.keys[key] != nil {
		content.close()
		return nil
	}
	fs.lastID++
	f := &File{key: key, path: path, ids: []source.FileID{fs.lastID}, announced: time.Now()}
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

func (fs *Files) all() []*File {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	all := make([]*File, 0, len(fs.keys))
	for _, f := range fs.keys {
		all = append(all, f)
	}
	return all
}

// Keep returns the file with a key, and opens it if it is new. It is for a caller that has no source.
func (fs *Files) Keep(key source.FileKey, open func(symbolize.Options) (*object.File, error)) (f *File, isNew bool, _ error) {
	fs.mutex.Lock()
	f = fs.keys[key]
	fs.mutex.Unlock()
	if f != nil {
		return f, false, nil
	}
	opened, err := open(fs.options.Symbols)
	if err != nil {
		return nil, false, err
	}
	return fs.add(key, opened.Path, fs.contentOf(opened), nil), true, nil
}

// Drop closes a file that Keep has opened. Its locations stay valid.
func (fs *Files) Drop(f *File) {
	fs.mutex.Lock()
	delete(fs.keys, f.key)
	fs.mutex.Unlock()
	fs.discard(f)
}

// Close closes all files. Locations stay valid.
func (fs *Files) Close() {
	all := fs.all()
	for _, f := range all {
		f.mutex.Lock()
		f.withdrawn = true
		f.mutex.Unlock()
	}
	fs.options.Symbols.Debuginfod.Close()
	for _, f := range all {
		fs.discard(f)
	}
}
