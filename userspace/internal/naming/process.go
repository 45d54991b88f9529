package naming

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Process holds the names that have a meaning only in one process. It must be closed.
type Process struct {
	PID   int
	Codes runtimes.Codes
	list  runtimes.List

	expected, stuck, filesStuck atomic.Bool
	// idle counts the harvests since the namers were last asked.
	idle atomic.Int32

	// Only the namer uses these. names holds the addresses of its latest call only, since a JIT reuses its memory.
	names        map[uint64]*stack.Location
	unread       *runtimes.Unread
	hasNamedCode bool

	// mutex guards the rest.
	mutex  sync.Mutex
	closed bool
	status proc.Status
	root   *proc.Root
	namers []runtimes.AddressNamer
}

// NewProcess opens nothing yet. The PID is zero for a process that is known only by its core.
func (fs *Files) NewProcess(pid int) *Process { return &Process{PID: pid, list: fs.options.Runtimes} }

// ExpectAddresses says that the process runs code which no file backs. The first call returns a function that finds
// where such code is named, and that should be run while the process is there to tell. Later calls return nil.
func (p *Process) ExpectAddresses() func() {
	if p.expected.Swap(true) {
		return nil
	}
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		var err error
		if p.status, err = proc.ReadStatus(p.PID); err != nil || p.closed {
			return
		}
		if p.root, err = proc.OpenRoot(p.PID); err != nil {
			return
		}
		p.root.HoldTmp()
		for _, runtime := range p.list {
			if runtime != nil && runtime.NameAddresses != nil {
				p.namers = append(p.namers, runtime.NameAddresses(temporaryFiles{p}))
			}
		}
	}
}

// temporaryFiles is used with the process's mutex held.
type temporaryFiles struct{ *Process }

func (p temporaryFiles) OpenTemporary(pattern string) (*os.File, error) {
	return p.root.OpenTemporary(fmt.Sprintf(pattern, p.status.InnerPID), p.status.UID)
}

func (p temporaryFiles) OpenMapped(wanted func(path string) bool) (*os.File, error) {
	mappings, _ := proc.ExecutableMaps(p.PID)
	if i := slices.IndexFunc(mappings, func(m proc.Mapping) bool { return wanted(m.Path) }); i >= 0 {
		return proc.OpenMapping(p.PID, &mappings[i], p.root)
	}
	return nil, os.ErrNotExist
}

// Unwound returns the tables that the process has written for some of its code. It does not wait for the namer.
func (p *Process) Unwound(address uint64) (runtimes.Unwound, bool) {
	code, _ := proc.Patiently(&p.filesStuck, proc.ReadPatience, func() (code runtimes.Unwound, _ error) {
		if !p.mutex.TryLock() {
			return code, nil
		}
		defer p.mutex.Unlock()
		p.idle.Store(0)
		for _, namer := range p.namers {
			if unwinder, ok := namer.(runtimes.AddressUnwinder); ok && code.Tables == nil {
				code, _ = unwinder.Unwound(address)
			}
		}
		return code, nil
	})
	return code, code.Tables != nil
}

// locate sets names. The first namer that knows an address names it.
func (p *Process) locate(addresses []uint64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.idle.Store(0)
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	p.names = make(map[uint64]*stack.Location, len(addresses))
	for _, namer := range slices.Backward(p.namers) {
		for i, location := range namer.Locate(addresses) {
			if len(location.Lines) > 0 {
				p.names[addresses[i]], p.hasNamedCode = location, true
			}
		}
	}
	for _, address := range addresses {
		if p.names[address] == nil {
			p.names[address] = &stack.Location{Kind: stack.JIT, Address: address}
		}
	}
}

// NameLate names the process's code that had no name at first. The JVM writes its map only as it exits.
func (p *Process) NameLate(nameless []**stack.Location) {
	addresses := make([]uint64, len(nameless))
	for i, location := range nameless {
		addresses[i] = (*location).Address
	}
	p.locate(addresses)
	for _, location := range nameless {
		if found := p.names[(*location).Address]; len(found.Lines) > 0 {
			*location = found
		}
	}
}

// age follows each harvest, and returns the bytes of the process's script code and of its JIT's lists.
func (p *Process) age() int {
	p.idle.Add(1)
	return p.Codes.Age() + p.namerBytes(false)
}

// shrink drops those that the last harvest has not used, and returns the bytes that are left.
func (p *Process) shrink() int { return p.Codes.Shrink() + p.namerBytes(p.idle.Load() > 1) }

// namerBytes first has the namers let go of what they can, if told to. It does not wait for a file that is slow to read.
func (p *Process) namerBytes(release bool) (bytes int) {
	if !p.mutex.TryLock() {
		return 0
	}
	defer p.mutex.Unlock()
	for _, namer := range p.namers {
		if release {
			namer.Release()
		}
		bytes += namer.Memory()
	}
	return bytes
}

// Close may wait for a slow file system.
func (p *Process) Close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, namer := range p.namers {
		namer.Close()
	}
	if p.root != nil {
		_ = p.root.Close()
	}
	p.closed, p.root, p.namers = true, nil, nil
}
