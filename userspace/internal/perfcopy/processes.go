package perfcopy

import (
	"errors"
	"os"
	"slices"
	"sort"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// processes follows the recorded processes through perf's side-band records.
type processes struct {
	byPID   map[int]*process
	files   map[fileKey]*object.File // nil for a file that is not ELF
	jits    []*jit
	symbols symbolize.Options
}

type process struct {
	name        string
	threadNames map[int]string
	// mappings is sorted and has no overlap.
	mappings []mapping
	// jit is nil until a sample shows code that no file backs.
	jit *jit
}

type mapping struct {
	start, end, offset uint64
	file               *object.File // nil for JIT code
	unreadable         bool
}

// fileKey tells a file from one that has since been written over it.
type fileKey struct {
	path           string
	device, inode  uint64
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
	if info, err := os.Stat(r.Path); err == nil {
		key.size, key.modified = info.Size(), info.ModTime().UnixNano()
	}
	var known bool
	if m.file, known = all.files[key]; known {
		return m
	}
	root, err := proc.OpenRoot(r.pid)
	if err == nil {
		defer func() { _ = root.Close() }()
	}
	m.file, err = object.OpenMapping(r.pid, &r.Mapping, root, all.symbols)
	// Code in shared memory that has no name is a JIT's.
	if m.unreadable = err != nil && !errors.Is(err, elffile.ErrNotELF) && !r.Deleted; !m.unreadable {
		all.files[key] = m.file
	}
	return m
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
	for _, file := range all.files {
		if file != nil {
			file.Close()
		}
	}
}
