package collector

import (
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// jit names the code of a process that no file backs, from its perf map.
type jit struct {
	// names holds the addresses of the latest harvest only, since a JIT reuses its memory.
	names map[uint64]*stack.Location

	// wanted is guarded by the mutex of processes.
	wanted bool

	mutex   sync.Mutex
	closed  bool
	status  proc.Status
	root    *proc.Root
	file    *os.File
	perfMap *symbolize.PerfMap
}

// find notes where the perf map would be, while the process is there to tell.
func (j *jit) find(pid int) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.closed {
		return
	}
	var err error
	if j.status, err = proc.ReadStatus(pid); err == nil {
		if j.root, err = proc.OpenRoot(pid); err == nil {
			j.root.HoldTmp()
		}
	}
	j.open()
}

func (j *jit) open() {
	if j.root == nil || j.file != nil {
		return
	}
	if file, err := j.root.OpenPerfMap(j.status); err == nil {
		j.file, j.perfMap = file, symbolize.NewPerfMap(file)
	}
}

func (j *jit) locate(addresses []uint64) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.open()
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	j.names = make(map[uint64]*stack.Location, len(addresses))
	if j.perfMap == nil {
		for _, address := range addresses {
			j.names[address] = &stack.Location{Kind: stack.JIT, Address: address}
		}
		return
	}
	for i, location := range j.perfMap.LocateAll(addresses) {
		j.names[addresses[i]] = location
	}
}

// nameLateJIT names the code that had no name at an earlier harvest. The JVM writes its map only as it exits.
func (p *processes) nameLateJIT(samples []stack.Sample) {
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
		var addresses []uint64
		for _, slot := range nameless[process.pid] {
			addresses = append(addresses, (*slot).Address)
		}
		if addresses == nil {
			continue
		}
		process.jit.locate(addresses)
		for _, slot := range nameless[process.pid] {
			if found := process.jit.names[(*slot).Address]; len(found.Lines) > 0 {
				*slot = found
			}
		}
	}
}

func (j *jit) close() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.file != nil {
		_ = j.file.Close()
	}
	if j.root != nil {
		_ = j.root.Close()
	}
	j.closed, j.root, j.file, j.perfMap = true, nil, nil, nil
}
