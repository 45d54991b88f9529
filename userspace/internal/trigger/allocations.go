package trigger

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/sampler"
)

const (
	everyCallWarning = "Every call of the allocator in %s is probed, which costs some microseconds each: at 100,000 allocations a second, " +
		"up to half of a CPU. A dynamically linked command that record starts is sampled far more cheaply."
	noSamplerNote  = "%s ran without the sampler, so what it took from malloc is missing: it is set-user-ID, or LD_PRELOAD was cleared."
	maxNotes       = 20
	maxClosedFiles = 1 << 14
)

// Allocations says how to probe the allocators of the recorded processes.
type Allocations struct {
	// Entry runs at each site, and Return when an allocator returns.
	Entry, Return *ebpf.Program
	// Target must have Processes, and no Index: a site's role takes that place in the cookie.
	Target Target
	// Live asks for frees to be seen too.
	Live bool
	// Sampler is the path of the library that the processes preload. Without one, every call in libraries is probed.
	Sampler  string
	Runtimes runtimes.List
	// Warn is told of probes that will be costly, before they are planted. It is called from another goroutine too.
	Warn func(string)
	// Follow is told again and again which processes keep a profile of their own heaps.
	Follow func(map[int]HeapReader)
}

// mappedFile tells a file from others only while something holds it. After that, a new one may get its inode.
type mappedFile struct{ device, inode uint64 }

type fileInProcess struct {
	mappedFile
	pid int
}

// fileVersion tells a file from those that had its inode before.
type fileVersion struct {
	size    int64
	changed unix.Timespec
}

// allocatorWatch plants probes in each allocator as a recorded process is first seen to map it.
type allocatorWatch struct {
	Allocations
	// held has the files that we keep open, and closed those that needed nothing. mapped is what the last scan met.
	held    map[mappedFile]*heldFile
	closed  map[mappedFile]fileVersion
	mapped  map[fileInProcess]bool
	noted   map[string]bool
	keepers keepers
	sampler heldFile
	stop    func()
}

// heldFile is an open file with its probes. The zero value has nothing to close.
type heldFile struct {
	file     *os.File
	planted  Group
	isLeased bool
}

func (h *heldFile) Close() error {
	if h.file == nil {
		return nil
	}
	return sequence{h.planted, h.file}.Close()
}

func (a Allocations) newWatch() *allocatorWatch {
	return &allocatorWatch{
		Allocations: a, held: map[mappedFile]*heldFile{}, closed: map[mappedFile]fileVersion{}, noted: map[string]bool{}, keepers: keepers{}, stop: func() {},
	}
}

// Attach probes the allocators until the result is closed. What the processes map now must be fit to record.
func (a Allocations) Attach() (io.Closer, error) {
	if !HasUserProbes() {
		return nil, errNoUserProbes
	}
	w := a.newWatch()
	err := w.scan()
	if err == nil && a.Sampler != "" {
		err = w.probeSampler()
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	w.stop = repeat(sparingly, func() {
		if err := w.scan(); err != nil {
			w.note(fmt.Sprintf("Some memory is not recorded: %v.", err))
		}
	})
	return w, nil
}

func (w *allocatorWatch) note(text string) {
	if !w.noted[text] && len(w.noted) < maxNotes {
		w.noted[text] = true
		w.Target.Note(text)
	}
}

func (w *allocatorWatch) probeSampler() error {
	file, err := proc.OpenRegular(w.Sampler)
	if err != nil {
		return err
	}
	w.sampler.file = file
	probed, err := openProbed(file)
	if err != nil {
		return err
	}
	return w.plant(&w.sampler, probed.appendSites(nil, probed.functionFinder(false), "", samplerFunctions))
}

// scan looks at the files that are new, and returns the first fault.
func (w *allocatorWatch) scan() (first error) {
	readers, before := map[int]HeapReader{}, w.mapped
	w.mapped = make(map[fileInProcess]bool, len(before))
	defer w.Follow(readers)
	for key, held := range w.held {
		if held.isLeased && hasWriter(held.file) {
			first = cmp.Or(first, held.Close())
			delete(w.held, key)
			delete(w.keepers, key)
			maps.DeleteFunc(before, func(f fileInProcess, _ bool) bool { return f.mappedFile == key })
		}
	}
	for _, pid := range w.Target.Processes() {
		mappings, _ := proc.ExecutableMaps(pid)
		program, _ := proc.Executable(pid)
		for _, m := range mappings {
			key := fileInProcess{mappedFile{m.Device, m.Inode}, pid}
			if !m.IsFile() || w.held[key.mappedFile] != nil || sampler.Is(m.Path) {
				continue
			}
			if !before[key] {
				file, err := proc.OpenMapping(pid, &m, nil)
				if err != nil {
					continue
				}
				first = cmp.Or(first, w.probe(key.mappedFile, file, m.Path == program))
			}
			w.mapped[key] = true
		}
		if read := w.keepers.readerIn(pid, mappings); read != nil {
			readers[pid] = read
		}
		// The loader maps what is preloaded before it maps libc. musl's loader is its libc, so it cannot tell.
		if w.Sampler != "" && slices.ContainsFunc(mappings, isGlibc) && !slices.ContainsFunc(mappings, isSampler) {
			// The list is not of one instant.
			if again, _ := proc.ExecutableMaps(pid); slices.Equal(again, mappings) {
				w.note(fmt.Sprintf(noSamplerNote, program))
			}
		}
	}
	return first
}

func isGlibc(m proc.Mapping) bool   { return isLibraryNamed(m.Path, "libc.so.6") }
func isSampler(m proc.Mapping) bool { return sampler.Is(m.Path) }

// probe plants what a file needs, and closes it if that is nothing.
func (w *allocatorWatch) probe(key mappedFile, file *os.File, isProgram bool) error {
	var stat unix.Stat_t
	_ = unix.Fstat(int(file.Fd()), &stat)
	version := fileVersion{stat.Size, stat.Ctim}
	if w.closed[key] == version {
		return file.Close()
	}
	if len(w.closed) >= maxClosedFiles {
		clear(w.closed)
	}
	w.closed[key] = version
	probed, err := openProbed(file)
	if err != nil {
		return file.Close() // it is no ELF file of this machine
	}
	sites, err := w.sitesIn(key, probed, isProgram)
	if len(sites) > 0 && len(w.held) >= maxProbedFiles {
		delete(w.keepers, key)
		sites, err = nil, fmt.Errorf("more than %d files hold allocators", maxProbedFiles)
	}
	if _, keeps := w.keepers[key]; len(sites) == 0 && !keeps {
		return errors.Join(err, file.Close())
	}
	delete(w.closed, key)
	w.held[key] = &heldFile{file: file, isLeased: lease(file)}
	return errors.Join(err, w.plant(w.held[key], sites))
}

// sitesIn may return sites along with the reason why others are missing.
func (w *allocatorWatch) sitesIn(key mappedFile, file *probedFile, isProgram bool) (sites []site, err error) {
	own, err := w.Runtimes.Allocator(&runtimes.File{
		Path: file.path, ELF: file.elf,
		Tables: sync.OnceValues(func() (*unwindtables.File, error) { return unwindtables.Open(file.elf.Reader, file.elf.Size) }),
	})
	if own != nil && err == nil {
		if w.Live && own.Read != nil {
			w.keepers[key] = keeper{file, own}
		}
		if sites, err = file.runtimeSites(own.Sites); w.Live && own.NoHeap != "" {
			err = errors.New(own.NoHeap)
		} else if own.Cost != "" {
			w.Warn(fmt.Sprintf("%s: %s.", file.path, own.Cost))
		}
	}
	if err != nil {
		return sites, fmt.Errorf("%s: %w", file.path, err)
	}
	var calls []site
	if isProgram || w.Sampler == "" {
		calls = file.mallocSites(isProgram)
	}
	isStatic := isProgram && !slices.ContainsFunc(file.elf.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if len(calls) > 0 {
		w.Warn(fmt.Sprintf(everyCallWarning, file.path))
	} else if isStatic && own == nil && len(file.elf.DynamicStrings(elf.DT_SONAME)) == 0 {
		return nil, fmt.Errorf("%s is statically linked, and no symbol names an allocator in it", file.path)
	}
	return append(sites, calls...), nil
}

// plant sees to it that no call is seen without its return, and no block without its free.
func (w *allocatorWatch) plant(in *heldFile, sites []site) error {
	var returns, releases, others []site
	for _, s := range sites {
		switch {
		case s.onReturn:
			returns = append(returns, s)
		case s.role != roleRelease:
			others = append(others, s)
		case w.Live:
			releases = append(releases, s)
		}
	}
	for _, some := range [][]site{releases, returns, others} {
		if len(some) == 0 {
			continue
		}
		w.Target.Prepare(descriptorPath(some[0].file))
		program := w.Entry
		if some[0].onReturn {
			program = w.Return
		}
		planted, err := plantInProcesses(some, program, w.Target)
		if err != nil {
			return err
		}
		in.planted = append(in.planted, planted)
	}
	return nil
}

func (w *allocatorWatch) Close() error {
	w.stop()
	all := Group{&w.sampler}
	for _, held := range w.held {
		all = append(all, held)
	}
	return all.Close()
}
