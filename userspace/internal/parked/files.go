package parked

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const maxPlainFiles = 1 << 14

// file is one that a followed process has mapped.
type file struct {
	*naming.File
	key source.FileKey
	// root is that of its first process, in which its debug files are sought. It may be nil.
	root *proc.Root
	// scheduler is set if the file holds a runtime with green threads, and failure if those cannot be read.
	scheduler runtimes.Scheduler
	runtime   int
	failure   error
	users     int
	// isNew keeps it open until its first user has taken hold.
	isNew bool
}

// files holds the files of the followed processes. The kernel's cache would close them, since it sees no sample there.
type files struct {
	cache    *naming.Files
	symbols  symbolize.Options
	runtimes runtimes.List

	mutex sync.Mutex
	held  map[source.FileKey]*file // nil once closed
	// plain has the files that are known to hold no runtime.
	plain map[source.FileKey]bool
}

// hold returns the file of a mapping, or nil. It must be released. onlyRuntime passes over a file that is plain.
func (fs *files) hold(pid int, m *proc.Mapping, onlyRuntime bool) *file {
	if !m.IsFile() {
		return nil
	}
	root, _ := proc.OpenRoot(pid)
	descriptor, err := proc.OpenMapping(pid, m, root)
	var f *file
	if err == nil {
		f = fs.adopt(descriptor, m.Path, root, onlyRuntime)
	}
	if root != nil && (f == nil || f.root != root) {
		_ = root.Close()
	}
	return f
}

func (fs *files) adopt(descriptor *os.File, path string, root *proc.Root, onlyRuntime bool) *file {
	var stat unix.Stat_t
	_ = unix.Fstat(int(descriptor.Fd()), &stat)
	f := &file{key: source.KeyOf(&stat), root: root}
	if known, isSettled := fs.find(f.key, onlyRuntime); isSettled {
		_ = descriptor.Close()
		return known
	}
	options := fs.symbols
	if root != nil {
		options.Open = root.Open
	}
	opened, err := object.Open(descriptor, path, options)
	if err != nil {
		return nil
	}
	f.scheduler, f.runtime, f.failure = fs.runtimes.Scheduler(&runtimes.File{Path: path, ELF: opened.ELF, Tables: opened.Tables})
	if !fs.add(f, opened, onlyRuntime) {
		opened.Close()
	}
	known, _ := fs.find(f.key, onlyRuntime)
	return known
}

// find takes a hold of a file. isSettled says that opening it would give nothing more.
func (fs *files) find(key source.FileKey, onlyRuntime bool) (f *file, isSettled bool) {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if f = fs.held[key]; f == nil || onlyRuntime && f.isPlain() {
		return nil, f != nil || onlyRuntime && fs.plain[key]
	}
	f.users++
	return f, true
}

func (f *file) isPlain() bool { return f.scheduler == nil && f.failure == nil }

// add reports whether it has taken the open file over. It then holds that until the next closeUnused.
func (fs *files) add(f *file, opened *object.File, onlyRuntime bool) bool {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if onlyRuntime && f.isPlain() {
		if len(fs.plain) >= maxPlainFiles {
			clear(fs.plain)
		}
		fs.plain[f.key] = true
		return false
	}
	if fs.held == nil || fs.held[f.key] != nil {
		return false
	}
	f.File, _, _ = fs.cache.Keep(f.key, func(symbolize.Options) (*object.File, error) { return opened, nil })
	fs.held[f.key], f.isNew = f, true
	return true
}

// release takes nil too.
func (fs *files) release(f *file) {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if f != nil {
		f.users--
	}
}

// closeUnused must not run beside the namer.
func (fs *files) closeUnused(all bool) {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	for key, f := range fs.held {
		if !all && (f.users > 0 || f.isNew) {
			f.isNew = false
			continue
		}
		delete(fs.held, key)
		if fs.cache.Drop(f.File); f.root != nil {
			_ = f.root.Close()
		}
	}
	if all {
		fs.held = nil
	}
}
