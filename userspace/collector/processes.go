package collector

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/kernel"
)

const (
	describePatience = 2 * time.Second
	// idleProcessLife is how long a live process that is not sampled keeps its labels and perf map.
	idleProcessLife = 10 * time.Minute
)

// owner is what a stack is counted for: a process, or one of its threads.
type owner struct {
	*kernel.Owner
	process *process
	used    bool
}

type process struct {
	id       uint64
	pid      int
	lastUsed time.Time
	jit      jit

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

// processes holds the owners that the kernel has announced.
type processes struct {
	kernel    *kernel.Kernel
	describer *describer // nil if there are no labels

	mutex  sync.Mutex
	owners map[uint64]*owner
	byID   map[uint64]*process
}

func newProcesses(k *kernel.Kernel, files *files, label func(Process) (map[string]string, bool)) *processes {
	p := &processes{kernel: k, owners: map[uint64]*owner{}, byID: map[uint64]*process{}}
	if label != nil {
		p.describer = &describer{label: label, kernel: k, files: files, cgroups: cgroupPaths{}}
	}
	return p
}

func (p *processes) announced(record *kernel.Owner) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	known := p.byID[record.Process]
	if known == nil {
		known = &process{id: record.Process, pid: record.PID}
		p.byID[record.Process] = known
		if p.describer != nil {
			known.described = make(chan struct{})
			go p.describer.describe(known, record)
		}
	} else if verdict := known.verdict.Load(); verdict != nil && !verdict.keep {
		_ = p.kernel.Drop(known.id)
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

// pidOf returns zero for a process that is not known.
func (p *processes) pidOf(id uint64) int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if process := p.byID[id]; process != nil {
		return process.pid
	}
	return 0
}

func (p *processes) runsJIT(id uint64) {
	p.mutex.Lock()
	process := p.byID[id]
	first := process != nil && !process.jit.wanted
	if first {
		process.jit.wanted = true
	}
	p.mutex.Unlock()
	if first {
		go process.jit.find(process.pid)
	}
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
		if idle == 0 || idle < idleProcessLife && isAlive(process.pid) {
			return false
		}
		go process.jit.close()
		return true
	})
	return len(p.byID)
}

func isAlive(pid int) bool { return pid > 0 && unix.Kill(pid, 0) != unix.ESRCH }

func (p *processes) close() {
	if p.describer != nil {
		p.describer.close()
	}
	for _, process := range p.byID {
		process.jit.close()
	}
}
