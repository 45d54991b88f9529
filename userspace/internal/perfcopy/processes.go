package perfcopy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// processes follows the recorded processes through perf's side-band records.
type processes struct {
	byPID map[int]*process
	files map[fileKey]*object.File // nil for a file that is not ELF
	// members holds what has been found at an offset of a file, and unpacked what has been found in memory.
	members       map[fileKey]mapping
	unpacked      []*object.File
	unpackedBytes uint64
	jits          []*jit
	symbols       symbolize.Options
}

type process struct {
	name        string
	threadNames map[int]string
	// mappings is sorted and has no overlap.
	mappings []mapping
	// jit is nil until a sample shows code that no file backs.
	jit               *jit
	fruitlessSearches int
}

type mapping struct {
	start, end, offset   uint64
	file                 *object.File // nil for JIT code
	unreadable, searched bool
}

// fileKey tells a file from one that has since been written over it, and from one in another btrfs subvolume.
type fileKey struct {
	path           string
	device, inode  uint64
	volume, offset uint64
	size, modified int64
}

func (all *processes) get(pid int) *process {
	if all.byPID[pid] == nil {
		all.byPID[pid] = &process{threadNames: map[int]string{}}
	}
	return all.byPID[pid]
}

// apply takes note of a record that is not a sample.
func (all *processes) apply(body any) {
	switch r := body.(type) {
	case *forked:
		parent := all.get(r.parent.pid)
		name := parent.threadNames[r.parent.tid]
		if r.child.pid != r.parent.pid {
			all.byPID[r.child.pid] = &process{name: name, threadNames: map[int]string{}, mappings: slices.Clone(parent.mappings)}
		}
		all.get(r.child.pid).threadNames[r.child.tid] = name
	case *named:
		if r.exec {
			delete(all.byPID, r.pid)
		}
		p := all.get(r.pid)
		if p.threadNames[r.tid] = r.name; r.tid == r.pid {
			p.name = r.name
		}
	case *mapped:
		all.get(r.pid).insert(all.resolve(r))
	case *exited:
		p := all.get(r.pid)
		if delete(p.threadNames, r.tid); len(p.threadNames) == 0 {
			delete(all.byPID, r.pid)
		}
	}
}

// resolve opens a mapping's file at once, since it may soon be deleted.
func (all *processes) resolve(r *mapped) mapping {
	m := mapping{start: r.Start, end: r.End, offset: r.Offset}
	if !r.IsFile() && !r.IsVDSO() {
		return m
	}
	key := fileKey{path: r.Path, device: r.Device, inode: r.Inode}
	var stat unix.Stat_t
	if unix.Stat(fmt.Sprintf("/proc/%d/root%s", r.pid, r.Path), &stat) == nil || unix.Stat(r.Path, &stat) == nil {
		key.volume, key.size, key.modified = stat.Dev, stat.Size, stat.Mtim.Nano()
	}
	var known bool
	if m.file, known = all.files[key]; !known {
		m.file, m.unreadable = all.open(r, key)
	}
	if !m.unreadable && r.Offset > 0 && (m.file == nil || r.Offset >= m.file.LoadedEnd()) {
		all.findMember(r, key, &m)
	}
	return m
}

func (all *processes) open(r *mapped, key fileKey) (file *object.File, unreadable bool) {
	root, err := proc.OpenRoot(r.pid)
	if err == nil {
		defer func() { _ = root.Close() }()
	}
	file, err = object.OpenMapping(r.pid, &r.Mapping, root, all.symbols)
	// Code in shared memory that has no name is a JIT's.
	if unreadable = err != nil && !errors.Is(err, elffile.ErrNotELF) && !r.Deleted; !unreadable {
		all.files[key] = file
	}
	return file, unreadable
}

// insert adds a mapping in place of whatever was at its addresses. perf reports no munmap.
func (p *process) insert(m mapping) {
	first := sort.Search(len(p.mappings), func(i int) bool { return p.mappings[i].end > m.start })
	after := sort.Search(len(p.mappings), func(i int) bool { return p.mappings[i].start >= m.end })
	pieces := []mapping{m}
	if first < after {
		if below := p.mappings[first]; below.start < m.start {
			below.end = m.start
			pieces = []mapping{below, m}
		}
		if above := p.mappings[after-1]; above.end > m.end {
			above.start, above.offset = m.end, above.offset+m.end-above.start
			pieces = append(pieces, above)
		}
	}
	p.mappings = slices.Replace(p.mappings, first, after, pieces...)
}

func (p *process) mappingAt(address uint64) *mapping {
	i := sort.Search(len(p.mappings), func(i int) bool { return p.mappings[i].end > address })
	if i == len(p.mappings) || p.mappings[i].start > address {
		return nil
	}
	return &p.mappings[i]
}

// placeOf returns the place of an address of a process's code.
func (all *processes) placeOf(pid int, p *process, address uint64) place {
	if m := p.mappingAt(address); m != nil && m.file != nil {
		return place{file: m.file, address: address - m.start + m.offset}
	}
	if p.jit == nil {
		p.jit = newJIT(pid)
		all.jits = append(all.jits, p.jit)
	}
	return place{jit: p.jit, address: address}
}

func (all *processes) close() {
	for _, j := range all.jits {
		j.close()
	}
	files := slices.AppendSeq(all.unpacked, maps.Values(all.files))
	for _, member := range all.members {
		files = append(files, member.file)
	}
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
}
