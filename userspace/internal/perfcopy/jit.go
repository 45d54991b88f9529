package perfcopy

import (
	"os"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// jit names the code of one process that no file backs.
type jit struct {
	status proc.Status
	root   *proc.Root // nil for a process that was gone, or that has our root
}

// newJIT notes where the perf map would be, while the process is there to tell.
func newJIT(pid int) *jit {
	status, err := proc.ReadStatus(pid)
	if err != nil {
		return &jit{status: proc.Status{PID: pid, InnerPID: pid, UID: os.Geteuid()}}
	}
	root, err := proc.OpenRoot(pid)
	if err != nil {
		return &jit{status: status}
	}
	// A build can start more processes than we may hold descriptors.
	if isOwnRoot(root) {
		_ = root.Close()
		return &jit{status: status}
	}
	root.HoldTmp()
	return &jit{status, root}
}

func isOwnRoot(root *proc.Root) bool {
	own, err := proc.OpenDirectory("/")
	if err != nil {
		return false
	}
	defer func() { _ = own.Close() }()
	ownID, _ := own.ID()
	id, err := root.ID()
	return err == nil && id == ownID
}

func (j *jit) openPerfMap() (*os.File, error) {
	if j.root != nil {
		return j.root.OpenPerfMap(j.status)
	}
	own, err := proc.OpenDirectory("/")
	if err != nil {
		return nil, err
	}
	defer func() { _ = own.Close() }()
	return own.OpenPerfMap(j.status)
}

func (j *jit) locate(addresses []uint64) (found []*stack.Location) {
	if file, err := j.openPerfMap(); err == nil {
		defer func() { _ = file.Close() }()
		return symbolize.NewPerfMap(file).LocateAll(addresses)
	}
	for _, address := range addresses {
		found = append(found, &stack.Location{Kind: stack.JIT, Address: address})
	}
	return found
}

func (j *jit) close() {
	if j.root != nil {
		_ = j.root.Close()
	}
}
