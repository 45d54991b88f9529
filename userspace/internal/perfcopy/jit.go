package perfcopy

import (
	"os"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const perfMapInterval = 100 * time.Millisecond

// jit names the code of one process that no file backs.
type jit struct {
	pid     int
	perfMap *os.File
	tried   time.Time
}

// findPerfMap looks while the process runs, since its namespaces and its /tmp may end with it.
func (j *jit) findPerfMap() {
	if j.perfMap != nil || time.Since(j.tried) < perfMapInterval {
		return
	}
	j.tried = time.Now()
	if status, err := proc.ReadStatus(j.pid); err == nil {
		if root, err := proc.OpenRoot(j.pid); err == nil {
			j.openIn(root, status)
		}
	}
}

// openIn closes the root.
func (j *jit) openIn(root *proc.Root, status proc.Status) {
	j.perfMap, _ = root.OpenPerfMap(status)
	_ = root.Close()
}

func (j *jit) locate(addresses []uint64) (found []*stack.Location) {
	// Some runtimes write the map as they exit.
	if j.perfMap == nil {
		if root, err := proc.OpenDirectory("/"); err == nil {
			j.openIn(root, proc.Status{PID: j.pid, InnerPID: j.pid, UID: os.Geteuid()})
		}
	}
	if j.perfMap != nil {
		return symbolize.NewPerfMap(j.perfMap).LocateAll(addresses)
	}
	for _, address := range addresses {
		found = append(found, &stack.Location{Kind: stack.JIT, Address: address})
	}
	return found
}

func (j *jit) close() {
	if j.perfMap != nil {
		_ = j.perfMap.Close()
	}
}
