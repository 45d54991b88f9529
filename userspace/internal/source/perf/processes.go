package perf

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const (
	// maxSearchedMappings keeps a JIT compiler, which makes mappings all the time, from having each one searched.
	maxSearchedMappings = 32
	// perf reports no munmap, so a process is read anew from /proc once it has gained so many mappings.
	maxGainedMappings = 1 << 16
	sweepInterval     = uint64(30 * time.Second)
)

// processes follows the recorded processes through perf's side-band records.
type processes struct {
	files  *files
	byPID  map[int]*process
	lastID uint64
	// sweptAt is when the last sweep ended, on the clock of the records.
	sweptAt uint64
	// dropped holds the ids of processes. Any goroutine may add one.
	dropped sync.Map
	// ended has the latest names, by PID. A process is still sampled while its memory is freed, after its exit is reported.
	ended [64]struct {
		pid  int
		name string
	}
}

type process struct {
	// id changes with the process's program and name.
	id          uint64
	pid, parent int
	name        string
	threads     map[int]*threadState
	owner       owner
	// readAt is when it was read from /proc, or zero if its fork or exec was seen.
	readAt uint64

	// mappings is sorted and has no overlap.
	mappings   []mapping
	executable *mapping
	searched   int
	// mappingsRead is how many there were in /proc, for it or for the parent that it has them from.
	mappingsRead int
	// listed is mappings as samples have them, or nil. It is right while files.forgotten is listedAt.
	listed   []source.Mapping
	listedAt uint64
}

type threadState struct {
	name  string
	owner owner
	// origin is the thread whose events its samples come from, once it has one.
	origin *int
	// isGone says that the last sweep found it to have exited.
	isGone bool
}

// owner says when an id was last announced, and for which process id.
type owner struct {
	id, process uint64
	epoch       uint32
}

func (all *processes) newID() uint64 {
	all.lastID++
	return all.lastID
}

func (all *processes) add(pid, parent int, name string) *process {
	all.remove(pid)
	all.byPID[pid] = &process{id: all.newID(), pid: pid, parent: parent, name: name, threads: map[int]*threadState{}}
	return all.byPID[pid]
}

func (all *processes) remove(pid int) {
	if p := all.byPID[pid]; p != nil {
		all.dropped.Delete(p.id)
		delete(all.byPID, pid)
	}
}

// readRunning reads the processes whose fork no record will tell of. The events must be on, so that none is missed.
func (all *processes) readRunning(config *Config) {
	pids := config.PIDs
	if config.Cgroup != nil {
		pids = proc.ProcessesIn(config.Cgroup.Name())
	} else if !config.byProcess() {
		pids, _ = proc.Processes()
	}
	for _, pid := range pids {
		all.get(pid)
	}
}

// get reads a process that is not known from /proc, as when it has moved into the recorded cgroup. It returns nil for
// one outside our PID namespace.
func (all *processes) get(pid int) *process {
	if p := all.byPID[pid]; p != nil || pid <= 0 {
		return p
	}
	status, _ := proc.ReadStatus(pid)
	name, err := proc.Name(pid)
	ended := all.ended[pid%len(all.ended)]
	isEnding := err != nil && ended.pid == pid
	if isEnding {
		name = ended.name
	}
	isUnknown := err != nil && !isEnding
	p := all.add(pid, status.Parent, name)
	threads, _ := proc.Threads(pid)
	for _, tid := range threads {
		p.thread(tid).name, _ = proc.Name(tid)
	}
	mappings, err := proc.ExecutableMaps(pid)
	program, _ := proc.Executable(pid)
	for _, m := range mappings {
		if added := all.insert(p, m); m.Path == program {
			p.executable = &added
		}
	}
	if err == nil || isUnknown {
		p.readAt, p.mappingsRead = now(), len(mappings)
	}
	return p
}

func (p *process) thread(tid int) *threadState {
	if p.threads[tid] == nil {
		p.threads[tid] = &threadState{}
	}
	return p.threads[tid]
}

// apply takes note of a record that is not a sample.
func (all *processes) apply(r record) {
	switch body := r.body.(type) {
	case *forked:
		all.fork(body, r.time)
	case *named:
		all.rename(body)
	case *mapped:
		if p := all.byPID[body.pid]; p != nil && len(p.mappings) >= p.mappingsRead+maxGainedMappings {
			all.remove(p.pid)
		}
		if p := all.get(body.pid); p != nil {
			added := all.insert(p, body.Mapping)
			// An exec maps its program first. A file may soon be deleted, so it is opened at once.
			if added.IsFile() {
				all.files.idOf(&added, p.pid)
				p.mappings[p.indexOf(added.Start)] = added
				if p.executable == nil {
					p.executable = &added
				}
			}
		}
	case *exited:
		if p := all.byPID[body.pid]; p != nil {
			if delete(p.threads, body.tid); len(p.threads) == 0 {
				ended := &all.ended[p.pid%len(all.ended)]
				ended.pid, ended.name = p.pid, p.name
				all.remove(body.pid)
			}
		}
	}
}

// sweep is given the time of each record, and now and then forgets the threads that no exit record will remove: that
// record was lost, or a sample came after it. Records lag, so a thread stays until all from before its end have been read.
func (all *processes) sweep(reached uint64) {
	if reached < all.sweptAt+sweepInterval {
		return
	}
	for pid, p := range all.byPID {
		if len(p.threads) == 0 {
			p.thread(pid)
		}
		for tid, t := range p.threads {
			wasGone := t.isGone
			if t.isGone = !proc.IsAlive(tid); t.isGone && wasGone {
				delete(p.threads, tid)
			}
		}
		if len(p.threads) == 0 {
			all.remove(pid)
		}
	}
	all.sweptAt = now()
}

func (all *processes) fork(r *forked, time uint64) {
	if child := all.byPID[r.child.pid]; r.child.pid <= 0 || child != nil && time < child.readAt {
		return
	}
	// The parent of a command is ourselves, and has no mappings that matter.
	parent, name := all.byPID[r.parent.pid], ""
	if parent == nil {
		return
	}
	if t := parent.threads[r.parent.tid]; t != nil {
		name = t.name
	}
	if r.child.pid != r.parent.pid {
		child := all.add(r.child.pid, r.parent.pid, name)
		child.mappings, child.mappingsRead, child.executable = slices.Clone(parent.mappings), parent.mappingsRead, parent.executable
	}
	all.byPID[r.child.pid].thread(r.child.tid).name = name
}

func (all *processes) rename(r *named) {
	if r.exec && r.pid > 0 {
		var parent int
		if before := all.byPID[r.pid]; before != nil {
			parent = before.parent
		}
		all.add(r.pid, parent, r.name)
	}
	p := all.get(r.pid)
	if p == nil {
		return
	}
	t := p.thread(r.tid)
	if t.name, t.owner = r.name, (owner{}); r.tid == r.pid && p.name != r.name {
		all.dropped.Delete(p.id)
		p.id, p.name = all.newID(), r.name
	}
}

// insert adds a mapping in place of whatever was at its addresses.
func (all *processes) insert(p *process, added proc.Mapping) mapping {
	m := mapping{Mapping: added}
	if m.Path == "" && p.searched < maxSearchedMappings {
		m.memory, p.searched = all.newID(), p.searched+1
	}
	first := p.indexOf(m.Start)
	after := sort.Search(len(p.mappings), func(i int) bool { return p.mappings[i].Start >= m.End })
	pieces := []mapping{m}
	if first < after {
		if below := p.mappings[first]; below.Start < m.Start {
			below.End = m.Start
			pieces = []mapping{below, m}
		}
		if above := p.mappings[after-1]; above.End > m.End {
			if above.Start, above.Offset = m.End, above.Offset+m.End-above.Start; above.memory != 0 {
				above.file = nil
			}
			pieces = append(pieces, above)
		}
	}
	p.mappings, p.listed = slices.Replace(p.mappings, first, after, pieces...), nil
	return m
}

// indexOf returns the index of the first mapping that ends above an address.
func (p *process) indexOf(address uint64) int {
	return sort.Search(len(p.mappings), func(i int) bool { return p.mappings[i].End > address })
}

func (p *process) hasCodeAt(address uint64) bool {
	i := p.indexOf(address)
	return i < len(p.mappings) && p.mappings[i].Start <= address
}
