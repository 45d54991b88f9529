package inspect

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/capture"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// Process reads a live process, given its id or that of one of its threads. The process is paused once, while its
// registers and memory are read, and runs on even if the caller is killed meanwhile.
func (in *Inspector) Process(pid int) (process *Process, err error) {
	// While an exec passes the leader's number on, /proc can show for a moment that the process is gone.
	const attempts = 10
	for range attempts {
		if process, err = in.readLive(pid); !proc.Gone(err) || unix.Kill(pid, 0) == unix.ESRCH {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return process, err
}

func (in *Inspector) readLive(pid int) (*Process, error) {
	l, err := in.openLive(pid)
	if err == nil {
		defer l.close()
		err = l.pause()
	}
	if err != nil {
		return nil, fmt.Errorf("process %d: %w", pid, err)
	}
	return l.describe(), nil
}

// OnCrash runs a command to its end, as cmd.Run does. When a signal is about to kill the command or one of its
// descendants, it calls crashed, and then lets the process die. SIGINT, SIGPIPE and SIGKILL are not reported.
// If started is not nil, it is called once cmd.Process is set.
func (in *Inspector) OnCrash(cmd *exec.Cmd, started func(), crashed func(*Process)) error {
	if started == nil {
		started = func() {}
	}
	if err := capture.Follow(cmd, started, func(crash capture.Crash) { crashed(in.readCrash(crash)) }); err != nil {
		return err
	}
	return cmd.Wait()
}

func (in *Inspector) readCrash(crash capture.Crash) *Process {
	l, err := in.openLive(crash.PID)
	if err == nil {
		defer l.close()
		err = l.readStopped(crash.Threads)
	}
	if err != nil {
		return &Process{PID: crash.PID, Signal: newSignal(crash.Signal), Notes: []string{"the stacks cannot be read: " + err.Error()}}
	}
	l.setSignal(crash.Signal)
	return l.describe()
}

// live is the address space of a process that exists, where dead is that of a core.
type live struct {
	*space
	// foreseeing uses files, which must stay open until it has ended.
	foreseeing sync.WaitGroup
}

func (in *Inspector) openLive(id int) (*live, error) {
	status, err := proc.ReadStatus(id)
	if proc.Gone(err) {
		return nil, unix.ESRCH
	} else if err != nil {
		return nil, err
	}
	pid := status.PID
	if _, err := proc.LiveThread(pid); err != nil {
		return nil, fmt.Errorf("it is a kernel thread or has exited: %w", unix.ESRCH)
	}
	l := &live{}
	l.space = in.newSpace(&Process{PID: pid}, nil, l.openFile)
	l.openBytes = func(m *proc.Mapping) (*os.File, error) { return proc.OpenMapping(pid, m, l.root) }
	l.process.Name, _ = proc.Name(pid)
	l.root, _ = proc.OpenRoot(pid)
	findJITNames := l.names.ExpectAddresses() // never nil, since this is the first call
	findJITNames()
	return l, nil
}

// catchUp forgets what an exec since openLive has made untrue: the name, and why files could not be opened.
func (l *live) catchUp() {
	l.process.Name, _ = proc.Name(l.process.PID)
	if l.root == nil {
		l.root, _ = proc.OpenRoot(l.process.PID)
	}
	maps.DeleteFunc(l.opened, func(_ fileKey, f *file) bool { return f.err != nil && !f.isJIT() })
}

func (l *live) close() {
	l.foreseeing.Wait()
	l.names.Close()
	l.endProcess()
}

func (l *live) openFile(m *proc.Mapping) *file {
	if m.IsVDSO() {
		image, err := proc.VDSO()
		if err != nil {
			return &file{err: err}
		}
		return l.adoptVDSO(image)
	}
	descriptor, err := l.openBytes(m)
	if err != nil {
		return &file{err: err}
	}
	return l.adopt(descriptor, m.Path)
}

// pause reads the process. It opens the files first, so that a slow disk doesn't lengthen the pause.
func (l *live) pause() error {
	l.mappings, _ = proc.Maps(l.process.PID) // attaching explains a refusal better
	for i := range l.mappings {
		if m := &l.mappings[i]; m.Executable {
			l.fileOf(m).prepare()
		}
	}
	l.foresee()
	l.prepareHaskell()
	_, _, _ = l.findGo() // the files keep the answer
	var readErr error
	pause, err := capture.Hold(l.process.PID, func(threads []capture.Thread) {
		l.catchUp()
		if readErr = l.readStopped(threads); readErr == nil && l.wantsVariables() {
			l.copyVariables()
		}
	})
	if err != nil {
		return err
	}
	l.process.Pause, l.resumed = pause, true
	return readErr
}

// readStopped must run on the OS thread that traces the threads.
func (l *live) readStopped(threads []capture.Thread) error {
	if err := l.readMappings(); err != nil {
		return err
	}
	threads = slices.Clone(threads)
	if l.wantsVariables() {
		for i := range threads {
			threads[i].ReadVectors()
		}
	}
	l.read(threads)
	l.readGoClock()
	return nil
}

func (l *live) readMappings() error {
	tid, err := proc.LiveThread(l.process.PID)
	if err != nil {
		return err
	}
	mappings, err := proc.Maps(l.process.PID)
	if err != nil {
		return fmt.Errorf("read its mappings: %w", err)
	}
	l.source = proc.Memory(tid)
	l.setMappings(mappings)
	return nil
}
