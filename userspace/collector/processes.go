package collector

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	describePatience = 2 * time.Second
	// idleProcessLife is how long a live process that is not sampled keeps its labels and perf map.
	idleProcessLife = 10 * time.Minute
)

// owner is what a stack is counted for: a process, or one of its threads.
type owner struct {
	*source.Owner
	process *process
	used    bool
}

type process struct {
	id       uint64
	pid      int
	lastUsed time.Time
	names    *naming.Process

	described chan struct{}
	verdict   atomic.Pointer[verdict]
}

type verdict struct {
	labels map[string]string
	keep   bool
}

func (p *process) labels() map[string]string {
	if verdict := p.verdict.Load(); verdict != nil {
		return verdict.labels
	}
	return nil
}

// processes holds the owners that the source has announced.
type processes struct {
	source    source.Source
	files     *naming.Files
	describer *describer // nil if there are no labels

	mutex  sync.Mutex
	owners map[uint64]*owner
	byID   map[uint64]*process
}

func newProcesses(samples source.Source, files *naming.Files, label func(Process) (map[string]string, bool)) *processes {
	p := &processes{source: samples, files: files, owners: map[uint64]*owner{}, byID: map[uint64]*process{}}
	if label != nil {
		p.describer = &describer{label: label, source: samples, files: files}
	}
	return p
}

func (p *processes) announced(record *source.Owner) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	known := p.byID[record.Process]
	if known == nil {
		known = &process{id: record.Process, pid: record.PID, names: p.files.NewProcess(record.PID)}
		p.byID[record.Process] = known
		if p.describer != nil {
			known.described = make(chan struct{})
			go p.describer.describe(known, record)
		}
	} else if verdict := known.verdict.Load(); verdict != nil && !verdict.keep {
		p.source.Drop(known.id)
	}
	known.lastUsed = time.Now()
	p.owners[record.ID] = &owner{record, known, true}
}

// owner returns an owner by its id, or nil, and keeps it for another harvest.
func (p *processes) owner(id uint64) *owner {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	found := p.owners[id]
	if found != nil {
		found.used = true
	}
	return found
}

// isKept waits until the deadline for the process's labels. One that has none by then is kept.
func (p *processes) isKept(process *process, deadline time.Time) bool {
	if process.described != nil && process.verdict.Load() == nil {
		select {
		case <-process.described:
		case <-time.After(time.Until(deadline)):
		}
	}
	verdict := process.verdict.Load()
	return verdict == nil || verdict.keep
}

// names returns those of a process. A stack can come before its owner if the ring had no room for that.
func (p *processes) names(id uint64) *naming.Process {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if process := p.byID[id]; process != nil {
		return process.names
	}
	return p.files.NewProcess(0)
}

// nameLate names the code that had no name at an earlier harvest.
func (p *processes) nameLate(samples []stack.Sample) {
	nameless := map[int][]**stack.Location{}
	for _, sample := range samples {
		for i, location := range sample.Stack {
			if location.Kind == stack.JIT && len(location.Lines) == 0 {
				nameless[sample.PID] = append(nameless[sample.PID], &sample.Stack[i])
			}
		}
	}
	p.mutex.Lock()
	live := slices.Collect(maps.Values(p.byID))
	p.mutex.Unlock()
	for _, process := range live {
		if locations := nameless[process.pid]; locations != nil {
			process.names.NameLate(locations)
		}
	}
}

// all returns what names the code of each process.
func (p *processes) all() (names []*naming.Process) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, process := range p.byID {
		names = append(names, process.names)
	}
	return names
}

// forgetUnused drops the owners that nothing has used since the last call, and returns how many processes are left.
func (p *processes) forgetUnused() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.owners, func(_ uint64, o *owner) bool {
		unused := !o.used
		if o.used {
			o.used, o.process.lastUsed = false, now
		}
		return unused
	})
	maps.DeleteFunc(p.byID, func(_ uint64, process *process) bool {
		idle := now.Sub(process.lastUsed)
		if idle == 0 || idle < idleProcessLife && proc.IsAlive(process.pid) {
			return false
		}
		go process.names.Close()
		return true
	})
	return len(p.byID)
}

func (p *processes) close() {
	for _, process := range p.byID {
		process.names.Close()
	}
}

// labelsOf gives those of a process that has been sampled. One that has not is kept only if there are no labels.
func (p *processes) labelsOf(pid int) (labels map[string]string, keep bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var newest *process
	for _, process := range p.byID {
		if process.pid == pid && process.verdict.Load() != nil && (newest == nil || process.lastUsed.After(newest.lastUsed)) {
			newest = process
		}
	}
	if newest == nil {
		return nil, p.describer == nil
	}
	return newest.labels(), newest.verdict.Load().keep
}
