package capture

import (
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	// sleeperPatience is how long a thread in uninterruptible sleep is given to wake and stop.
	sleeperPatience = 100 * time.Millisecond
	// stopPatience bounds the wait for any other thread, which a frozen cgroup or a busy machine can keep from running.
	stopPatience = 5 * time.Second
	pollInterval = 50 * time.Microsecond

	// ownTracees makes a wait see this thread's children and tracees, and none of the rest of the program's.
	ownTracees = unix.WALL | unix.WNOTHREAD
)

// asTracer runs work on a new OS thread, and returns once that thread has ended. Its end detaches every tracee, just
// as our death would. Nothing else can detach one that has not stopped.
func asTracer(work func()) {
	ended := make(chan int)
	go func() {
		runtime.LockOSThread()
		var info unix.Siginfo
		childless := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|ownTracees, nil) == unix.ECHILD
		if tid := unix.Gettid(); tid != unix.Getpid() && childless {
			work()
			ended <- tid
			return
		}
		// Go never ends the main thread, and a child can ask to die with the thread that made it. Keeping this
		// thread occupied makes the next attempt use another.
		asTracer(work)
		runtime.UnlockOSThread()
		ended <- 0
	}()
	tid := <-ended
	for start := time.Now(); tid != 0 && unix.Tgkill(unix.Getpid(), tid, 0) == nil && time.Since(start) < stopPatience; {
		nap()
	}
}

// nap sleeps for far less than the millisecond to which Go's timers round.
func nap() {
	interval := unix.NsecToTimespec(int64(pollInterval))
	_ = unix.Nanosleep(&interval, nil)
}

func ptrace(request, tid int, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// peek makes a request that fills a structure.
func peek(request, tid int, argument uintptr, into unsafe.Pointer) bool {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), argument, uintptr(into), 0, 0)
	return errno == 0
}

// readRegisters succeeds only for a stopped tracee. Asking in this way, and never by wait, leaves a signal that the
// thread stopped for in the kernel's hands, so it is delivered however we detach.
func (t *Thread) readRegisters() bool {
	var raw [registersSize]byte
	if !peek(unix.PTRACE_GETREGS, t.ID, 0, unsafe.Pointer(&raw)) {
		return false
	}
	t.setRegisters(raw[:])
	return true
}

// ReadVectors reads the vector registers of a thread that is being held.
func (t *Thread) ReadVectors() {
	area := make([]byte, vectorsSize)
	for _, set := range []uintptr{unix.NT_X86_XSTATE, unix.NT_PRFPREG} {
		vector := unix.Iovec{Base: &area[0], Len: vectorsSize}
		if peek(unix.PTRACE_GETREGSET, t.ID, set, unsafe.Pointer(&vector)) {
			t.Vectors = area[:vector.Len]
			return
		}
	}
}

// stop pauses threads that we have seized, and overwrites the list with them and their registers. It leaves out those
// that it finds to have exited, and tells of each.
func stop(threads []Thread, onExit func(tid int)) []Thread {
	waiting := make([]*Thread, len(threads))
	for i := range threads {
		_ = ptrace(unix.PTRACE_INTERRUPT, threads[i].ID, 0)
		waiting[i] = &threads[i]
	}
	const pollsBetweenChecks = 16
	exited := map[int]bool{}
	for start, polls := time.Now(), 1; len(waiting) > 0; polls++ {
		still := waiting[:0]
		for _, t := range waiting {
			if t.readRegisters() {
				continue
			}
			if polls%pollsBetweenChecks == 0 {
				_, state := proc.NameAndState(t.ID)
				if waited := time.Since(start); hasExited(state) {
					exited[t.ID] = true
					onExit(t.ID)
					continue
				} else if waited > stopPatience || waited > sleeperPatience && state == 'D' {
					t.Unstopped, t.State, t.Registers = true, state, proc.SleepingRegisters(t.ID)
					continue
				}
			}
			still = append(still, t)
		}
		if waiting = still; len(waiting) > 0 {
			nap()
		}
	}
	return slices.DeleteFunc(threads, func(t Thread) bool { return exited[t.ID] })
}

// hasExited takes a state from package proc, which is zero for a thread that is gone.
func hasExited(state byte) bool { return state == 0 || state == 'Z' || state == 'X' }

// unseenThreads returns the live ones among a process's threads that are not yet in seen, and adds them to it.
func unseenThreads(pid int, ids []int, seen map[int]bool) []Thread {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id int) bool { return seen[id] })
	threads := make([]Thread, 0, len(ids))
	proc.NamesAndStates(pid, ids, func(id int, name string, state byte) {
		if seen[id] = true; !hasExited(state) {
			threads = append(threads, Thread{ID: id, Name: name, State: state})
		}
	})
	return threads
}
