// Package proc reads what /proc says about other processes, and opens their files without trusting them.
//
// It parses by hand only what the library procfs cannot give: names and paths with their white space as it is, and a
// thread's tracer and signals. The tests hold each parser against that library.
package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Gone reports whether an error means that the process or thread has exited.
func Gone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) }

func pathOf(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

var procFS = sync.OnceValues(procfs.NewDefaultFS)

// Processes lists the processes of our PID namespace, in order.
func Processes() ([]int, error) { return list(procfs.FS.AllProcs) }

// Threads lists a process's threads, in order.
func Threads(pid int) ([]int, error) {
	return list(func(root procfs.FS) (procfs.Procs, error) { return root.AllThreads(pid) })
}

func list(read func(procfs.FS) (procfs.Procs, error)) ([]int, error) {
	root, err := procFS()
	if err != nil {
		return nil, err
	}
	all, err := read(root)
	if err != nil {
		return nil, err
	}
	ids := make([]int, len(all))
	for i, one := range all {
		ids[i] = one.PID
	}
	slices.Sort(ids)
	return ids, nil
}

// LiveThread returns a thread through which /proc shows the process's memory and root. That is the leader, unless
// it has exited ahead of the others. For a kernel thread or a zombie the error is one that Gone accepts.
func LiveThread(pid int) (int, error) {
	if hasMemory(pid) {
		return pid, nil
	}
	threads, err := Threads(pid)
	if err != nil {
		return 0, err
	}
	for _, tid := range threads {
		if hasMemory(tid) {
			return tid, nil
		}
	}
	return 0, fmt.Errorf("process %d has no memory: %w", pid, unix.ESRCH)
}

// hasMemory is also true where access is denied, so that the caller's own attempt reports that.
func hasMemory(tid int) bool {
	_, err := unix.Readlink(pathOf(tid, "exe"), make([]byte, 1))
	return !Gone(err)
}

// Name returns the name of a process or thread.
func Name(id int) (string, error) {
	name, err := os.ReadFile(pathOf(id, "comm"))
	return strings.TrimSuffix(string(name), "\n"), err
}

// Executable returns the path of a process's program.
func Executable(pid int) (string, error) {
	tid, err := LiveThread(pid)
	if err != nil {
		return "", err
	}
	path, err := os.Readlink(pathOf(tid, "exe"))
	return strings.TrimSuffix(path, DeletedSuffix), err
}

// Status is the part of a thread's status file that Stackweave uses.
type Status struct {
	// State is the kernel's letter: R, S, D, T, t, Z and so on.
	State byte
	// PID is the process that holds the thread. InnerPID is its number in its own PID namespace.
	PID, InnerPID int
	Parent        int
	// Tracer is zero if nothing traces the thread.
	Tracer int
	// UID is the user that owns the files which the thread creates.
	UID int
	// GID is the group of those files, and Groups lists the numbers of the thread's others, with spaces between.
	GID    int
	Groups string
	// Caught and Ignored have bit n-1 set for signal n.
	Caught, Ignored uint64
}

// ReadStatus reads the status of a process or thread.
func ReadStatus(id int) (Status, error) {
	text, err := os.ReadFile(pathOf(id, "status"))
	if err != nil {
		return Status{}, err
	}
	var status Status
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":\t")
		last := value[strings.LastIndexByte(value, '\t')+1:]
		switch key {
		case "State":
			status.State = (value + "?")[0]
		case "Tgid":
			status.PID, _ = strconv.Atoi(last)
			status.InnerPID = status.PID
		case "NStgid":
			status.InnerPID, _ = strconv.Atoi(last)
		case "PPid":
			status.Parent, _ = strconv.Atoi(last)
		case "TracerPid":
			status.Tracer, _ = strconv.Atoi(last)
		case "Uid":
			status.UID, _ = strconv.Atoi(last)
		case "Gid":
			status.GID, _ = strconv.Atoi(last)
		case "Groups":
			status.Groups = value
		case "SigCgt":
			status.Caught, _ = strconv.ParseUint(last, 16, 64)
		case "SigIgn":
			status.Ignored, _ = strconv.ParseUint(last, 16, 64)
		}
	}
	return status, nil
}
